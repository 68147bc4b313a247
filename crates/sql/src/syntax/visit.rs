//! Traversals of the syntax tree.
//!
//! The parser's traversal is generic over its visitor, and each type of visitor compiles to another megabyte of code.
//! So this crate has only two visitors, which call a `dyn FnMut`.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    Expr, GroupByExpr, ObjectName, OrderByExpr, Query, Select, TableFactor, Visit, VisitMut, Visitor,
    VisitorMut,
};

/// A node that [`search`] meets, before the nodes within it.
pub(crate) enum Node<'a> {
    Query(&'a Query),
    Select(&'a Select),
    Table(&'a TableFactor),
    Relation(&'a ObjectName),
    SortTerm(&'a OrderByExpr),
    Expr(&'a Expr),
}

/// A node that [`edit`] meets, either before or after the nodes within it.
pub(crate) enum NodeMut<'a> {
    EnterQuery(&'a mut Query),
    LeaveQuery(&'a mut Query),
    EnterSelect(&'a mut Select),
    LeaveSelect(&'a mut Select),
    LeaveTable(&'a mut TableFactor),
    EnterSortTerm(&'a mut OrderByExpr),
    EnterGroupBy(&'a mut GroupByExpr),
    EnterExpr(&'a mut Expr),
    LeaveExpr(&'a mut Expr),
}

pub(crate) fn search<B>(
    syntax: &impl Visit,
    mut meet: impl FnMut(Node<'_>) -> ControlFlow<B>,
) -> ControlFlow<B> {
    let mut outcome = ControlFlow::Continue(());
    let _ = syntax
        .visit(&mut Search(&mut |node| meet(node).map_break(|found| outcome = ControlFlow::Break(found))));
    outcome
}

pub(crate) fn edit<B>(
    syntax: &mut impl VisitMut,
    mut meet: impl FnMut(NodeMut<'_>) -> ControlFlow<B>,
) -> ControlFlow<B> {
    let mut outcome = ControlFlow::Continue(());
    let _ = syntax
        .visit(&mut Edit(&mut |node| meet(node).map_break(|found| outcome = ControlFlow::Break(found))));
    outcome
}

/// Meets each expression before its operands.
pub(crate) fn search_expressions<B>(
    syntax: &impl Visit,
    mut meet: impl FnMut(&Expr) -> ControlFlow<B>,
) -> ControlFlow<B> {
    search(syntax, |node| if let Node::Expr(expr) = node { meet(expr) } else { ControlFlow::Continue(()) })
}

pub(crate) fn search_relations<B>(
    syntax: &impl Visit,
    mut meet: impl FnMut(&ObjectName) -> ControlFlow<B>,
) -> ControlFlow<B> {
    search(
        syntax,
        |node| if let Node::Relation(name) = node { meet(name) } else { ControlFlow::Continue(()) },
    )
}

/// Meets each expression after its operands.
pub(crate) fn edit_expressions<B>(
    syntax: &mut impl VisitMut,
    mut meet: impl FnMut(&mut Expr) -> ControlFlow<B>,
) -> ControlFlow<B> {
    edit(
        syntax,
        |node| if let NodeMut::LeaveExpr(expr) = node { meet(expr) } else { ControlFlow::Continue(()) },
    )
}

struct Search<'a>(&'a mut dyn FnMut(Node<'_>) -> ControlFlow<()>);

impl Visitor for Search<'_> {
    type Break = ();

    fn pre_visit_query(&mut self, node: &Query) -> ControlFlow<()> {
        self.0(Node::Query(node))
    }

    fn pre_visit_select(&mut self, node: &Select) -> ControlFlow<()> {
        self.0(Node::Select(node))
    }

    fn pre_visit_table_factor(&mut self, node: &TableFactor) -> ControlFlow<()> {
        self.0(Node::Table(node))
    }

    fn pre_visit_relation(&mut self, node: &ObjectName) -> ControlFlow<()> {
        self.0(Node::Relation(node))
    }

    fn pre_visit_order_by_expr(&mut self, node: &OrderByExpr) -> ControlFlow<()> {
        self.0(Node::SortTerm(node))
    }

    fn pre_visit_expr(&mut self, node: &Expr) -> ControlFlow<()> {
        self.0(Node::Expr(node))
    }
}

struct Edit<'a>(&'a mut dyn FnMut(NodeMut<'_>) -> ControlFlow<()>);

impl VisitorMut for Edit<'_> {
    type Break = ();

    fn pre_visit_query(&mut self, node: &mut Query) -> ControlFlow<()> {
        self.0(NodeMut::EnterQuery(node))
    }

    fn post_visit_query(&mut self, node: &mut Query) -> ControlFlow<()> {
        self.0(NodeMut::LeaveQuery(node))
    }

    fn pre_visit_select(&mut self, node: &mut Select) -> ControlFlow<()> {
        self.0(NodeMut::EnterSelect(node))
    }

    fn post_visit_select(&mut self, node: &mut Select) -> ControlFlow<()> {
        self.0(NodeMut::LeaveSelect(node))
    }

    fn post_visit_table_factor(&mut self, node: &mut TableFactor) -> ControlFlow<()> {
        self.0(NodeMut::LeaveTable(node))
    }

    fn pre_visit_order_by_expr(&mut self, node: &mut OrderByExpr) -> ControlFlow<()> {
        self.0(NodeMut::EnterSortTerm(node))
    }

    fn pre_visit_group_by(&mut self, node: &mut GroupByExpr) -> ControlFlow<()> {
        self.0(NodeMut::EnterGroupBy(node))
    }

    fn pre_visit_expr(&mut self, node: &mut Expr) -> ControlFlow<()> {
        self.0(NodeMut::EnterExpr(node))
    }

    fn post_visit_expr(&mut self, node: &mut Expr) -> ControlFlow<()> {
        self.0(NodeMut::LeaveExpr(node))
    }
}
