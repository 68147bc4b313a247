//! The allow-list of clauses and expressions. DataFusion silently ignores many clauses that the parser accepts.
//!
//! Each struct is destructured without `..`, and each `match` on an enum ends by refusing all other variants. So when a
//! parser upgrade adds a field, the build fails, and when it adds a variant, that variant is refused. A field that is
//! bound to `_` either takes effect or changes only the spelling.

use std::fmt::Display;
use std::ops::ControlFlow;

use datafusion::error::{DataFusionError, Result};
use datafusion::sql::sqlparser::ast::*;

use super::error_at;
use super::visit::{Node, search};

pub(super) fn check(sql: &Statement) -> Result<()> {
    search(sql, allow).break_value().map_or(Ok(()), Err)
}

/// The result of a check. The error is the message for the user.
pub(super) type Checked = Result<(), String>;

/// Refuses the first clause that is present.
pub(super) fn absent<const N: usize>(clauses: [(bool, &str); N]) -> Checked {
    clauses.into_iter().find(|(is_present, _)| *is_present).map_or(Ok(()), |(_, name)| refuse(name))
}

pub(super) fn refuse(what: impl Display) -> Checked {
    Err(format!("{what} is not supported"))
}

type Flow = ControlFlow<DataFusionError>;

fn at<T: Spanned>(node: &T, check: fn(&T) -> Checked) -> Flow {
    check(node).map_or_else(|cause| ControlFlow::Break(error_at(node, cause)), ControlFlow::Continue)
}

fn allow(node: Node<'_>) -> Flow {
    match node {
        Node::Query(node) => at(node, query),
        Node::Select(node) => {
            at(node, select)?;
            node.from.iter().try_for_each(joins)
        }
        Node::Table(node @ TableFactor::NestedJoin { table_with_joins, .. }) => {
            at(node, table)?;
            joins(table_with_joins)
        }
        Node::Table(node) => at(node, table),
        Node::SortTerm(node) => at(node, sort_term),
        Node::Expr(node) => at(node, expression),
        Node::Relation(_) => Flow::Continue(()),
    }
}

fn query(query: &Query) -> Checked {
    let Query {
        with,
        body,
        order_by,
        limit_clause,
        fetch,
        locks,
        for_clause,
        settings,
        format_clause,
        pipe_operators,
    } = query;
    absent([
        (!locks.is_empty(), "FOR UPDATE or FOR SHARE"),
        (for_clause.is_some(), "FOR XML, FOR JSON or FOR BROWSE"),
        (settings.is_some(), "SETTINGS"),
        (format_clause.is_some(), "FORMAT"),
    ])?;
    if let Some(With { with_token: _, recursive: _, cte_tables }) = with {
        for Cte { alias: name, query: _, from, materialized: _, closing_paren_token: _ } in cte_tables {
            absent([(from.is_some(), "FROM after a query in WITH")])?;
            alias(Some(name))?;
        }
    }
    if let Some(OrderBy { kind, interpolate }) = order_by {
        absent([
            (interpolate.is_some(), "INTERPOLATE"),
            (!matches!(kind, OrderByKind::Expressions(_)), "ORDER BY ALL"),
        ])?;
    }
    let has_limit = match limit_clause {
        Some(LimitClause::LimitOffset { limit, offset: _, limit_by }) => {
            absent([(!limit_by.is_empty(), "LIMIT BY")])?;
            limit.is_some()
        }
        Some(LimitClause::OffsetCommaLimit { offset: _, limit: _ }) => true,
        None => false,
    };
    if let Some(Fetch { with_ties, percent, quantity: _ }) = fetch {
        absent([
            (*with_ties, "FETCH … WITH TIES"),
            (*percent, "FETCH … PERCENT"),
            (has_limit, "FETCH beside LIMIT"),
        ])?;
    }
    pipe_operators.iter().try_for_each(pipe)?;
    query_body(body)
}

fn query_body(body: &SetExpr) -> Checked {
    match body {
        SetExpr::Select(_) | SetExpr::Query(_) => Ok(()),
        SetExpr::Values(Values { explicit_row: _, value_keyword, rows: _ }) => {
            absent([(*value_keyword, "VALUE for VALUES")])
        }
        SetExpr::SetOperation { left, op: _, set_quantifier: _, right } => {
            query_body(left).and(query_body(right))
        }
        SetExpr::Insert(_) | SetExpr::Update(_) | SetExpr::Delete(_) | SetExpr::Merge(_) => only_reads(),
        other => refuse(format_args!("`{other}`")),
    }
}

fn only_reads() -> Checked {
    Err("a query cannot change anything; start the statement with INSERT INTO or CREATE TEMPORARY".into())
}

fn pipe(operator: &PipeOperator) -> Checked {
    match operator {
        PipeOperator::Limit { expr: _, offset: _ }
        | PipeOperator::Where { expr: _ }
        | PipeOperator::OrderBy { exprs: _ }
        | PipeOperator::As { alias: _ }
        | PipeOperator::Union { set_quantifier: _, queries: _ }
        | PipeOperator::Intersect { set_quantifier: _, queries: _ }
        | PipeOperator::Except { set_quantifier: _, queries: _ } => Ok(()),
        PipeOperator::Select { exprs } | PipeOperator::Extend { exprs } => {
            exprs.iter().try_for_each(select_item)
        }
        PipeOperator::Aggregate { full_table_exprs, group_by_expr } => full_table_exprs
            .iter()
            .chain(group_by_expr)
            .try_for_each(|ExprWithAliasAndOrderBy { expr: _, order_by }| {
                absent([(*order_by != OrderByOptions::default(), "an order within |> AGGREGATE")])
            }),
        PipeOperator::Join(piped) => match (&piped.join_operator, constraint_of(&piped.join_operator)) {
            (JoinOperator::Join(_) | JoinOperator::Inner(_), _)
            | (_, None | Some(JoinConstraint::On(_) | JoinConstraint::None)) => join(piped),
            _ => Err("after |>, an outer join takes ON and not USING".into()),
        },
        other => refuse(format_args!("`|> {other}`")),
    }
}

fn select(select: &Select) -> Checked {
    let Select {
        select_token: _,
        optimizer_hints,
        distinct: _,
        select_modifiers,
        top,
        top_before_distinct: _,
        projection,
        exclude,
        into,
        from: _,
        lateral_views,
        prewhere,
        selection: _,
        connect_by,
        group_by,
        cluster_by,
        distribute_by,
        sort_by,
        having: _,
        named_window,
        qualify: _,
        window_before_qualify: _,
        value_table_mode,
        flavor: SelectFlavor::Standard | SelectFlavor::FromFirst | SelectFlavor::FromFirstNoSelect,
    } = select;
    if into.is_some() {
        return only_reads();
    }
    absent([
        (!optimizer_hints.is_empty(), "an optimizer hint"),
        (select_modifiers.is_some(), "a modifier of SELECT"),
        (top.is_some(), "TOP"),
        (exclude.is_some(), "EXCLUDE after anything but *"),
        (!lateral_views.is_empty(), "LATERAL VIEW"),
        (prewhere.is_some(), "PREWHERE"),
        (!connect_by.is_empty(), "CONNECT BY"),
        (!cluster_by.is_empty(), "CLUSTER BY"),
        (!distribute_by.is_empty(), "DISTRIBUTE BY"),
        (!sort_by.is_empty(), "SORT BY"),
        (value_table_mode.is_some(), "SELECT AS"),
    ])?;
    match group_by {
        GroupByExpr::All(modifiers) => absent([(!modifiers.is_empty(), "a modifier of GROUP BY ALL")])?,
        GroupByExpr::Expressions(_, modifiers) => match &modifiers[..] {
            [] | [GroupByWithModifier::Rollup | GroupByWithModifier::Cube] => {}
            [.., last] => refuse(format_args!("GROUP BY … {last}"))?,
        },
    }
    for NamedWindowDefinition(_, definition) in named_window {
        match definition {
            NamedWindowExpr::NamedWindow(_) => {}
            NamedWindowExpr::WindowSpec(spec) => window(spec)?,
        }
    }
    projection.iter().try_for_each(select_item)
}

fn select_item(item: &SelectItem) -> Checked {
    match item {
        SelectItem::UnnamedExpr(_) | SelectItem::ExprWithAlias { expr: _, alias: _ } => Ok(()),
        SelectItem::Wildcard(options)
        | SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(_), options) => {
            let WildcardAdditionalOptions {
                wildcard_token: _,
                opt_ilike,
                opt_exclude: _,
                opt_except: _,
                opt_replace: _,
                opt_rename,
                opt_alias,
            } = options;
            absent([
                (opt_ilike.is_some(), "* ILIKE"),
                (opt_rename.is_some(), "* RENAME"),
                (opt_alias.is_some(), "* AS"),
            ])
        }
        other => refuse(format_args!("`{other}`")),
    }
}

fn joins(TableWithJoins { relation: _, joins }: &TableWithJoins) -> Flow {
    joins.iter().try_for_each(|node| at(node, join))
}

fn join(Join { relation, global, join_operator }: &Join) -> Checked {
    absent([(*global, "GLOBAL JOIN")])?;
    match (join_operator, constraint_of(join_operator)) {
        (JoinOperator::CrossJoin(JoinConstraint::None), _) => Ok(()),
        (JoinOperator::AsOf { match_condition: _, constraint }, _) => {
            absent([(*constraint == JoinConstraint::Natural, "NATURAL ASOF JOIN")])
        }
        (_, Some(JoinConstraint::None)) => {
            Err(format!("the JOIN with {relation} needs ON or USING; to pair all rows, write CROSS JOIN"))
        }
        (_, Some(JoinConstraint::On(_) | JoinConstraint::Using(_) | JoinConstraint::Natural)) => Ok(()),
        (_, None) => refuse(format_args!("the kind of join with {relation}")),
    }
}

/// The join's constraint, for the supported join types that need a condition.
fn constraint_of(operator: &JoinOperator) -> Option<&JoinConstraint> {
    use JoinOperator::*;
    match operator {
        Join(on) | Inner(on) | Left(on) | LeftOuter(on) | Right(on) | RightOuter(on) | FullOuter(on)
        | Semi(on) | LeftSemi(on) | RightSemi(on) | Anti(on) | LeftAnti(on) | RightAnti(on) => Some(on),
        _ => None,
    }
}

fn table(table: &TableFactor) -> Checked {
    match table {
        TableFactor::Table { sample: Some(_), .. } | TableFactor::Derived { sample: Some(_), .. } => {
            Err("TABLESAMPLE is not supported; filter on random() instead".into())
        }
        TableFactor::Table {
            name,
            alias: named,
            args,
            with_hints,
            version,
            with_ordinality,
            partitions,
            json_path,
            sample: None,
            index_hints,
        } => {
            absent([
                (!with_hints.is_empty() || !index_hints.is_empty(), "a hint on a table"),
                (version.is_some(), "this form of AS OF, or AS OF in this place,"),
                (*with_ordinality, "WITH ORDINALITY"),
                (!partitions.is_empty(), "PARTITION after a table"),
                (json_path.is_some(), "a JSON path after a table"),
            ])?;
            if let Some(TableFunctionArgs { args, settings }) = args {
                absent([(settings.is_some(), "SETTINGS")])?;
                table_function(name, args)?;
            }
            alias(named.as_ref())
        }
        TableFactor::Function { lateral: _, name, args, with_ordinality, alias: named } => {
            absent([(*with_ordinality, "WITH ORDINALITY")])
                .and(table_function(name, args))
                .and(alias(named.as_ref()))
        }
        TableFactor::Derived { lateral: _, subquery: _, alias: named, sample: None } => alias(named.as_ref()),
        TableFactor::NestedJoin { table_with_joins: _, alias: named } => alias(named.as_ref()),
        TableFactor::Pivot {
            table: _,
            aggregate_functions: _,
            value_column: _,
            value_source: _,
            default_on_null: _,
            alias: named,
        }
        | TableFactor::Unpivot { table: _, value: _, name: _, columns: _, null_inclusion: _, alias: named } => {
            alias(named.as_ref())
        }
        TableFactor::UNNEST {
            alias: named,
            array_exprs: _,
            with_offset,
            with_offset_alias: _,
            with_ordinality,
        } => absent([(*with_offset, "WITH OFFSET"), (*with_ordinality, "WITH ORDINALITY")])
            .and(alias(named.as_ref())),
        other => refuse(format_args!("`{other}`")),
    }
}

fn table_function(name: &ObjectName, arguments: &[FunctionArg]) -> Checked {
    let is_plain = |argument| matches!(argument, &FunctionArg::Unnamed(FunctionArgExpr::Expr(_)));
    absent([
        (name.0.len() > 1, "a schema before a table function"),
        (!arguments.iter().all(is_plain), "a name or * among a table function's arguments"),
    ])
}

fn alias(alias: Option<&TableAlias>) -> Checked {
    let Some(TableAlias { explicit: _, name: _, columns, at }) = alias else { return Ok(()) };
    let has_type = |TableAliasColumnDef { name: _, data_type }: &TableAliasColumnDef| data_type.is_some();
    absent([
        (at.is_some(), "AT after an alias"),
        (columns.iter().any(has_type), "a type among an alias's columns"),
    ])
}

fn sort_term(term: &OrderByExpr) -> Checked {
    let OrderByExpr { expr: _, options: OrderByOptions { sort, nulls_first: _ }, with_fill } = term;
    let is_plain = matches!(sort, None | Some(OrderBySort::Asc | OrderBySort::Desc));
    absent([(with_fill.is_some(), "WITH FILL"), (!is_plain, "ORDER BY … USING")])
}

fn window(WindowSpec { window_name: _, partition_by: _, order_by: _, window_frame }: &WindowSpec) -> Checked {
    let Some(WindowFrame { units, start_bound, end_bound }) = window_frame else { return Ok(()) };
    let is_interval = |bound: &WindowFrameBound| match bound {
        WindowFrameBound::Preceding(offset) | WindowFrameBound::Following(offset) => {
            matches!(offset.as_deref(), Some(Expr::Interval(_)))
        }
        WindowFrameBound::CurrentRow => false,
    };
    match *units != WindowFrameUnits::Range && end_bound.iter().chain([start_bound]).any(is_interval) {
        true => Err(format!("a {units} frame takes a number; for an interval, write RANGE")),
        false => Ok(()),
    }
}

/// Checks a call's syntax. The [binder](crate::bind) later decides which clauses the particular function accepts.
fn call(call: &Function) -> Checked {
    let Function {
        name,
        uses_odbc_syntax: _,
        parameters,
        args,
        within_group: _,
        filter: _,
        null_treatment: _,
        over,
    } = call;
    absent([(*parameters != FunctionArguments::None, "a second list of arguments")])?;
    match over {
        Some(WindowType::WindowSpec(spec)) => window(spec)?,
        Some(WindowType::NamedWindow(_)) | None => {}
    }
    let FunctionArgumentList { duplicate_treatment, args, clauses } = match args {
        FunctionArguments::List(list) => list,
        FunctionArguments::None => return Ok(()),
        FunctionArguments::Subquery(_) => return refuse(format_args!("a query as the argument of {name}")),
    };
    for clause in clauses {
        match clause {
            FunctionArgumentClause::IgnoreOrRespectNulls(_) | FunctionArgumentClause::OrderBy(_) => {}
            other => refuse(format_args!("`{other}` in a call"))?,
        }
    }
    let counts_rows = || {
        name.to_string().eq_ignore_ascii_case("count")
            && args.len() == 1
            && *duplicate_treatment != Some(DuplicateTreatment::Distinct)
    };
    args.iter().try_for_each(|argument| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(_))
        | FunctionArg::Named { name: _, arg: FunctionArgExpr::Expr(_), operator: _ } => Ok(()),
        FunctionArg::Unnamed(FunctionArgExpr::Wildcard) if counts_rows() => Ok(()),
        _ => Err(format!("`{call}` is not supported; name a column in place of {argument}")),
    })
}

fn expression(expr: &Expr) -> Checked {
    use Expr::*;
    match expr {
        Identifier(_)
        | CompoundIdentifier(_)
        | CompoundFieldAccess { root: _, access_chain: _ }
        | JsonAccess { value: _, path: _ }
        | IsFalse(_)
        | IsNotFalse(_)
        | IsTrue(_)
        | IsNotTrue(_)
        | IsNull(_)
        | IsNotNull(_)
        | IsUnknown(_)
        | IsNotUnknown(_)
        | IsDistinctFrom(_, _)
        | IsNotDistinctFrom(_, _)
        | InList { expr: _, list: _, negated: _ }
        | InSubquery { expr: _, subquery: _, negated: _ }
        | Between { expr: _, negated: _, low: _, high: _ }
        | Like { negated: _, any: false, expr: _, pattern: _, escape_char: _ }
        | ILike { negated: _, any: false, expr: _, pattern: _, escape_char: _ }
        | SimilarTo { negated: _, expr: _, pattern: _, escape_char: _ }
        | AnyOp { left: _, compare_op: _, right: _, is_some: _ }
        | AllOp { left: _, compare_op: _, right: _ }
        | UnaryOp { op: UnaryOperator::Plus | UnaryOperator::Minus | UnaryOperator::Not, expr: _ }
        | Cast { kind: _, expr: _, data_type: _, format: None }
        | Extract { field: _, syntax: _, expr: _ }
        | Ceil { expr: _, field: CeilFloorKind::DateTimeField(DateTimeField::NoDateTime) }
        | Floor { expr: _, field: CeilFloorKind::DateTimeField(DateTimeField::NoDateTime) }
        | Position { expr: _, r#in: _ }
        | Substring { expr: _, substring_from: _, substring_for: _, special: _, shorthand: _ }
        | Overlay { expr: _, overlay_what: _, overlay_from: _, overlay_for: _ }
        | Nested(_)
        | TypedString(self::TypedString { data_type: _, value: _, uses_odbc_syntax: _ })
        | Case { case_token: _, end_token: _, operand: _, conditions: _, else_result: _ }
        | Exists { subquery: _, negated: _ }
        | Subquery(_)
        | GroupingSets(_)
        | Cube(_)
        | Rollup(_)
        | Tuple(_)
        | Struct { values: _, fields: _ }
        | Named { expr: _, name: _ }
        | Dictionary(_)
        | Map(_)
        | Array(self::Array { elem: _, named: _ }) => Ok(()),
        Interval(self::Interval {
            value,
            leading_field: _,
            leading_precision: None,
            last_field: None,
            fractional_seconds_precision: None,
        }) => match **value {
            Value(_) | UnaryOp { .. } => Ok(()),
            _ => Err(format!("INTERVAL takes a constant; write {value} * INTERVAL '1 day' or the like")),
        },
        AtTimeZone { timestamp: _, time_zone } => {
            absent([(!matches!(**time_zone, Value(_)), "a time zone that is not a constant")])
        }
        Trim { trim_where: _, trim_what: _, expr: _, trim_characters } => absent([(
            trim_characters.as_ref().is_some_and(|sets| sets.len() > 1),
            "trim with three arguments",
        )]),
        BinaryOp { left: _, op, right: _ } => operator(op),
        Value(value) => literal(&value.value),
        Function(function) => call(function),
        other => refuse(format_args!("`{other}`")),
    }
}

fn operator(operator: &BinaryOperator) -> Checked {
    use BinaryOperator::*;
    match operator {
        Plus | Minus | Multiply | Divide | Modulo | PGExp | StringConcat | And | Or | Gt | Lt | GtEq
        | LtEq | Eq | NotEq | Spaceship | Xor | BitwiseOr | BitwiseAnd | PGBitwiseShiftLeft
        | PGBitwiseShiftRight | PGRegexMatch | PGRegexIMatch | PGRegexNotMatch | PGRegexNotIMatch
        | PGLikeMatch | PGILikeMatch | PGNotLikeMatch | PGNotILikeMatch | AtArrow | ArrowAt => Ok(()),
        other => refuse(format_args!("the operator {other}")),
    }
}

fn literal(value: &Value) -> Checked {
    use Value::*;
    match value {
        Number(_, _)
        | Boolean(_)
        | Null
        | Placeholder(_)
        | SingleQuotedString(_)
        | DoubleQuotedString(_)
        | DollarQuotedString(_)
        | EscapedStringLiteral(_)
        | HexStringLiteral(_) => Ok(()),
        other => refuse(format_args!("the literal {other}")),
    }
}
