"""Generates all of a SELECT but its list: FROM, WHERE, GROUP BY, windows, and the subqueries in them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from random import Random

from judge.expressions import Expressions, Scope
from judge.sql import NOTHING, Kind, Sql, joined, listed, optional, shrinking_to, sql
from judge.tables import COLUMNS, Table

# These limits keep a statement cheap: the pairs that a join may try, the rows under a window, and the rows
# for each of which a whole subquery runs.
_PAIRS = 8_000
_WINDOW_ROWS = 3_000
_OUTER_ROWS = 150
# Every relation has these columns. They come first in a scope, so that they are often its keys.
_KEYS = ["sym", "k", "day"]
JOINS = ["JOIN", "INNER JOIN", "LEFT JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN"]


@dataclass(frozen=True)
class Relation:
    """A table or a subquery. Its columns have the names and kinds of a table's, and its `id` is unique."""

    sql: Sql
    names: Sequence[str]
    # Upper bounds on the number of rows and on `id`.
    rows: int
    ids: int
    # Its rows are some of one table's, so `ts` is unique too.
    is_stored: bool = False


@dataclass(frozen=True)
class Body:
    """The clauses from FROM on, and the scope of a select list in front of them."""

    sql: Sql
    scope: Scope
    rows: int
    ids: int
    # After a join, a further equality between its sides, which a WHERE may hold.
    link: Sql | None = None
    # The list in its GROUP BY, if it has one.
    group_by: Sql | None = None

    def then(self, clause: Sql) -> "Body":
        return replace(self, sql=sql("{}{}", self.sql, clause))


class Clauses:
    """Generates the parts of one statement. `depth` is how many more levels of subqueries may follow."""

    def __init__(self, random: Random, tables: Sequence[Table]) -> None:
        self._random, self._expressions, self._numbers = random, Expressions(random), count(1)
        self.tables = [
            Relation(sql(table.name), list(COLUMNS), table.rows, table.rows, is_stored=True)
            for table in tables
        ]
        # The statement's WITH list, which grows as its parts are generated.
        self.named: list[Sql] = []
        self._reusable: list[Relation] = []
        # While a subquery's FROM is generated, the outer scopes that its filters may read.
        self._outer: list[Scope] = []

    def body(self, depth: int) -> Body:
        random = self._random
        body = self.filtered(self.source(depth), depth)
        if random.random() < 0.35:
            body = self.grouped(body)
        if random.random() < 0.2 and body.rows <= _WINDOW_ROWS:
            body = self.windowed(body)
        return body

    def source(self, depth: int) -> Body:
        source = self.aliased(self.relation(depth))
        for _ in range(self._random.choice([0, 0, 0, 0, 1, 1, 2]) if depth > 0 else 0):
            source = self._join(source, depth - 1)
        return replace(source, sql=sql(" FROM {}", source.sql))

    def filtered(self, body: Body, depth: int) -> Body:
        """Perhaps add a WHERE. In some bodies, it and the select list have subqueries."""
        random, scope = self._random, body.scope
        if depth > 0 and random.random() < 0.25:
            scope = replace(scope, make=partial(self.subquery, body, depth - 1), share=0.1)
            body = replace(body, scope=scope if random.random() < 0.4 else body.scope)
        elif body.link and random.random() < 0.3:
            return body.then(optional(" WHERE {}", body.link))
        elif random.random() < 0.5:
            return body
        return body.then(optional(" WHERE {}", self._expressions.condition(scope)))

    def grouped(self, body: Body) -> Body:
        random, keys = self._random, self.grouping_keys(body, self._random.choice([0, 1, 1, 1, 2, 3]))
        assert body.scope.unique
        unique = sql("min({})", body.scope.unique) if keys else sql("count(*)")
        grouped = replace(body, scope=self.aggregates(body, keys, unique), ids=max(body.ids, body.rows + 1))
        having = self._having(grouped.scope) if random.random() < 0.25 else None
        if not keys:
            # Without this, a select list that happens to have no aggregate would give a row for each row.
            also = optional(" AND {}", having) if having else NOTHING
            return grouped.then(sql(" HAVING count(*) >= 0{}", also))
        clause = optional(" HAVING {}", having) if having else NOTHING
        group_by = listed(keys)
        return replace(grouped, group_by=group_by).then(sql(" GROUP BY {}{}", group_by, clause))

    def _having(self, scope: Scope) -> Sql:
        forms = ["count(*) > 1", "count(*) > (SELECT count(*) FROM c)", "(SELECT max(n) FROM c) < <int>"]
        if self._random.random() < 0.5:
            return self._expressions.condition(scope)
        return self._expressions.expand(forms, scope, Kind.BOOL)

    def grouping_keys(self, body: Body, number: int) -> list[Sql]:
        random, scope = self._random, replace(body.scope, make=None)
        keys = [
            random.choice(scope.columns[:3]) if random.random() < 0.5 else self._expressions.key(scope)
            for _ in range(number)
        ]
        return list({key.spell("dorsal"): key for key in keys}.values())

    def aggregates(self, body: Body, keys: Sequence[Sql], unique: Sql | None = None) -> Scope:
        return Scope(keys, unique, lambda kind: self._expressions.aggregate(kind, body.scope), 0.6)

    def windowed(self, body: Body) -> Body:
        make = partial(self._expressions.window, scope=body.scope)
        return replace(body, scope=replace(body.scope, make=make, share=0.6))

    def limit(self) -> Sql:
        rows, skipped = self._expressions.word("count"), self._expressions.word("digit")
        forms = [
            " LIMIT {0}",
            " LIMIT {0}",
            " LIMIT {0} OFFSET {1}",
            " OFFSET {1}",
            " FETCH FIRST {0} ROWS ONLY",
        ]
        return optional(self._random.choice(forms), rows, skipped)

    def relation(self, depth: int, most_rows: int | None = None) -> Relation:
        random = self._random
        if self._reusable and random.random() < 0.5:
            relation = random.choice(self._reusable)
        elif depth <= 0 or random.random() < 0.55:
            relation = self._stored()
        else:
            relation = random.choice([*[self._derived] * 4, *[self._top, self._union] * 2, self._subset])(
                depth - 1
            )
            simpler = [table.sql for table in self.tables if table.rows <= relation.rows]
            if random.random() < 0.25 and not self._outer:
                name = f"w{next(self._numbers)}"
                self.named.append(sql(f"{name} AS {{}}", relation.sql))
                relation = replace(relation, sql=sql(name))
                self._reusable.append(relation)
            relation = replace(relation, sql=shrinking_to(relation.sql, *simpler))
        return relation if most_rows is None else _thinned(relation, most_rows)

    def aliased(self, relation: Relation, alias: str | None = None) -> Body:
        alias = alias or f"t{next(self._numbers)}"
        names = _KEYS + [name for name in relation.names if name not in _KEYS]
        columns = {name: sql(f"{alias}.{name}", kind=COLUMNS[name].kind) for name in names}
        also_unique = [columns["ts"]] if relation.is_stored else []
        scope = Scope(list(columns.values()), columns["id"], also_unique=also_unique)
        return Body(sql(f"{{}} {alias}", relation.sql), scope, relation.rows, relation.ids)

    def like_column(self, name: str, scope: Scope) -> Sql:
        """Return a value of that column's kind, and mostly the column itself."""
        same = _called(scope, name)
        if same and self._random.random() < 0.7:
            return self._random.choice(same)
        return self._expressions.value(COLUMNS[name].kind, scope, self._random.choice([0, 0, 1]))

    def partner(self, outer_rows: int, depth: int) -> Relation:
        """Return a relation that is small enough to pair with each of so many rows."""
        return self.relation(depth, most_rows=max(_PAIRS // max(outer_rows, 1), 5))

    def subquery(self, outer: Body, depth: int, kind: Kind) -> Sql:
        random, expressions = self._random, self._expressions
        inner = self._inner(outer, depth)
        scope, is_correlated = inner.scope, random.random() < 0.5
        conditions = [expressions.condition(scope)] if random.random() < 0.4 else []
        is_test = kind == Kind.BOOL and random.random() < 0.9
        if is_correlated:
            conditions.append(
                self._match(outer.scope, scope) if is_test else self._equality(outer.scope, scope)
            )
        where = optional(" WHERE {}", listed(conditions, " AND ")) if conditions else NOTHING
        rest = sql(" FROM {}{}", inner.sql, where)
        if is_test:
            return replace(self._test(outer.scope, scope, rest), kind=kind)
        if kind == Kind.ROUNDED or random.random() < 0.7:
            return sql("(SELECT {}{})", expressions.aggregate(kind, scope), rest, kind=kind)
        value, order = expressions.value(kind, scope), expressions.total_order(scope)
        if is_correlated and random.random() < 0.5:
            assert scope.unique
            wanted = expressions.key(outer.scope, Kind.INT)
            return sql("(SELECT {} FROM {} WHERE {} = {})", value, inner.sql, scope.unique, wanted, kind=kind)
        return sql("(SELECT {}{} ORDER BY {} LIMIT 1)", value, rest, order, kind=kind)

    def _inner(self, outer: Body, depth: int) -> Body:
        """Return the FROM of a subquery. Some read the outer row from below a join, a group or a limit."""
        before = self._outer
        if outer.rows <= _OUTER_ROWS and self._random.random() < 0.4:
            self._outer, depth = [*before, outer.scope], 1
        inner = self.aliased(self.partner(outer.rows, depth))
        if self._random.random() < 0.15:
            inner = self._join(inner, 0)
        self._outer = before
        return inner

    def _test(self, outer: Scope, inner: Scope, rest: Sql) -> Sql:
        expressions = self._expressions
        form = self._random.choice(["EXISTS", "EXISTS", "IN", "IN", "ANY", "ALL"])
        if form == "EXISTS":
            return sql("({}EXISTS (SELECT 1{}))", expressions.word("not"), rest)
        kind = expressions.kind(inner)
        operator = sql("{}IN", expressions.word("not"))
        if form != "IN":
            operator = sql(f"{{}} {form}", expressions.word("compare"))
        left, right = expressions.key(outer, kind), expressions.key(inner, kind)
        return sql("({} {} (SELECT {}{}))", left, operator, right, rest)

    def _stored(self) -> Relation:
        tables = self.tables[1:] if self._outer else [self.tables[0], *self.tables[:2], *self.tables]
        table = self._random.choice(tables)
        return self._some_of(table) if self._random.random() < (0.7 if self._outer else 0.2) else table

    def _some_of(self, table: Relation) -> Relation:
        source = self.aliased(table)
        if self._outer:
            condition = self._match(self._random.choice(self._outer), source.scope)
        else:
            condition = self._expressions.condition(source.scope)
        kept = sql("(SELECT * FROM {} WHERE {})", source.sql, condition)
        return replace(table, sql=shrinking_to(kept, table.sql))

    def _subset(self, _depth: int) -> Relation:
        random, names = self._random, ["id", *self._names()]
        table = random.choice(self.tables[1:])
        query = NOTHING
        for _ in range(random.choice([2, 2, 3])):
            operand = sql(f"SELECT {', '.join(names)} FROM {{}} operand", self._some_of(table).sql)
            operator = random.choice(["UNION", "EXCEPT", "EXCEPT ALL", "INTERSECT", "INTERSECT ALL"])
            both = shrinking_to(sql(f"{{}} {operator} {{}}", query, operand), query, operand)
            query = operand if query is NOTHING else both
        return Relation(sql("({})", query), names, table.rows, table.ids)

    def _names(self) -> list[str]:
        return _KEYS + self._random.sample([name for name in COLUMNS if name not in [*_KEYS, "id"]], 5)

    def _select(self, body: Body, names: Sequence[str], unique: str = "{}") -> Sql:
        """Return a SELECT with an `id` and columns of these names."""
        assert body.scope.unique
        items = listed(sql(f"{{}} AS {name}", self.like_column(name, body.scope)) for name in names)
        return sql("SELECT {} AS id, {}{}", sql(unique, body.scope.unique), items, body.sql)

    def _derived(self, depth: int) -> Relation:
        body, names = self.body(depth + (self._random.random() < 0.3)), self._names()
        return Relation(sql("({})", self._select(body, names)), ["id", *names], max(body.rows, 1), body.ids)

    def _top(self, depth: int) -> Relation:
        relation = self.relation(depth)
        source = self.aliased(relation)
        order = self._expressions.total_order(source.scope)
        return replace(relation, sql=sql("(SELECT * FROM {} ORDER BY {}{})", source.sql, order, self.limit()))

    def _union(self, depth: int) -> Relation:
        names = self._names()
        left, right = (self.filtered(self.source(depth), depth) for _ in range(2))
        halves = [self._select(left, names, "{} * 2"), self._select(right, names, "{} * 2 + 1")]
        both = sql("({})", listed(halves, " UNION ALL "))
        return Relation(both, ["id", *names], left.rows + right.rows, 2 * max(left.ids, right.ids) + 1)

    def _join(self, left: Body, depth: int) -> Body:
        random = self._random
        form = random.choice([*JOINS, *JOINS, "CROSS", "SEMI", "ANTI", "ASOF", "ASOF", "by id", "by id"])
        if form == "ASOF":
            return left if self._outer else self._as_of(left)
        right = self.aliased(self.relation(depth) if form == "by id" else self.partner(left.rows, depth))
        assert left.scope.unique
        assert right.scope.unique
        on, rows = self._match(left.scope, right.scope), (left.rows + 1) * (right.rows + 1)
        if form in ["SEMI", "ANTI"]:
            spelled = f"{{}} {form} JOIN {{}} ON {{}}"
            both = sql(f"{{}} LEFT {form} JOIN {{}} ON {{}}", left.sql, right.sql, on, duckdb=spelled)
            return replace(left, sql=shrinking_to(both, left.sql))
        if form == "by id":
            form, rows = random.choice(JOINS), left.rows + right.rows
            on = sql("{} = {}", left.scope.unique, right.scope.unique)
        template = "{} CROSS JOIN {}" if form == "CROSS" else f"{{}} {form} {{}} ON {{}}"
        both = shrinking_to(sql(template, left.sql, right.sql, on), left.sql, right.sql)
        pair = f"(coalesce({{}} + 1, 0) * {right.ids + 2} + coalesce({{}} + 1, 0))"
        sides = random.sample([left.scope.columns, right.scope.columns], 2)
        scope = Scope([*sides[0], *sides[1]], sql(pair, left.scope.unique, right.scope.unique))
        return Body(
            both, scope, rows, (left.ids + 2) * (right.ids + 2), self._equality(left.scope, right.scope)
        )

    def _as_of(self, left: Body) -> Body:
        """The right side matches by a unique column, since any of several rows with one time may match."""
        random, right = self._random, self.aliased(self._stored())
        name = random.choice(["ts", "ts", "id"])
        times = [self._expressions.key(left.scope, COLUMNS[name].kind), *_called(right.scope, name)]
        if not any(node in left.scope.columns for node in times[0].walk()):
            return left
        random.shuffle(times)
        match = sql("{} {} {}", times[0], self._expressions.word("order"), times[1])
        on = listed(
            [self._same_key(left.scope, right.scope) for _ in range(random.choice([1, 1, 2]))], " AND "
        )
        dorsal, duckdb = "{} ASOF JOIN {} MATCH_CONDITION ({}) ON {}", "{} ASOF LEFT JOIN {} ON {} AND {}"
        both = shrinking_to(sql(dorsal, left.sql, right.sql, match, on, duckdb=duckdb), left.sql)
        return replace(
            left, sql=both, scope=replace(left.scope, columns=[*left.scope.columns, *right.scope.columns])
        )

    def _match(self, left: Scope, right: Scope) -> Sql:
        """Return a condition on a pair of rows: mostly equalities, with or without something else."""
        random, expressions = self._random, self._expressions
        terms = [self._equality(left, right) for _ in range(random.choice([0, 1, 1, 1, 1, 1, 2, 2]))]
        if not terms or random.random() < 0.4:
            kind = expressions.kind(right)
            operator = random.choice([expressions.word("compare"), sql("IS NOT DISTINCT FROM")])
            compared = sql("({} {} {})", expressions.key(left, kind), operator, expressions.key(right, kind))
            either = expressions.condition(Scope([*left.columns, *right.columns]))
            terms.append(random.choice([compared, either]))
        return listed(terms, " AND ")

    def _equality(self, left: Scope, right: Scope) -> Sql:
        random = self._random
        if random.random() < 0.5:
            return self._same_key(left, right)
        if random.random() < 0.6:
            name = random.choice(right.columns).dorsal.partition(".")[2]
            template = random.choice(["{} = {}", "{} = {}", "({} IS NOT DISTINCT FROM {})"])
            return sql(template, self.like_column(name, left), _called(right, name)[0])
        kind = self._expressions.kind(right)
        return sql("{} = {}", self._expressions.key(left, kind), self._expressions.key(right, kind))

    def _same_key(self, left: Scope, right: Scope) -> Sql:
        name = self._random.choice(["sym", *_KEYS])
        return sql("{} = {}", self._random.choice(_called(left, name)), _called(right, name)[0])


def grouping_sets(random: Random, keys: Sequence[Sql]) -> Sql:
    first, rest, whole = keys[0], joined(keys[1:] or keys), joined(keys)
    forms = ["ROLLUP ({2})", "CUBE ({2})", "{0}, ROLLUP ({1})", "GROUPING SETS (({0}), ({1}), ())"]
    return shrinking_to(sql(random.choice(forms), first, rest, whole), whole)


def _called(scope: Scope, name: str) -> list[Sql]:
    return [column for column in scope.columns if column.dorsal.endswith(f".{name}")]


def _thinned(relation: Relation, most_rows: int) -> Relation:
    """Keep about so many of the rows."""
    if relation.rows <= most_rows:
        return relation
    step = (relation.rows // most_rows + 1) | 1
    kept = sql(f"(SELECT * FROM {{}} thinned WHERE id % {step} = 0)", relation.sql)
    return replace(relation, sql=kept, rows=most_rows)
