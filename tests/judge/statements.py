"""Generates whole statements."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from random import Random

from judge import calls, scalars
from judge.clauses import JOINS, Body, Clauses, grouping_sets
from judge.expressions import EXACT_KINDS, Expressions, Scope
from judge.sql import NOTHING, Kind, Sql, joined, listed, optional, shrinking_to, sql
from judge.tables import COLUMNS, Table

_SET_OPERATORS = ["UNION", "UNION ALL", "EXCEPT", "EXCEPT ALL", "INTERSECT", "INTERSECT ALL"]
_READS_ROWS = re.compile(r"\bt\d+\.|count\(\*\)")


@dataclass(frozen=True)
class Statement:
    sql: Sql
    # The table that it deletes from.
    changes: str | None = None
    # It has a mistake on purpose, so Dorsal must refuse it if DuckDB does.
    is_mistake: bool = False


def generate_statement(random: Random, tables: Sequence[Table]) -> Statement:
    return _Statements(random, tables).any()


class _Statements:
    def __init__(self, random: Random, tables: Sequence[Table]) -> None:
        self._random, self._tables = random, tables
        self._expressions, self._clauses = Expressions(random), Clauses(random, tables)

    def any(self) -> Statement:
        weights: dict[Callable[[], Sql | Statement], int] = {
            self._select: 32,
            self._subqueries: 8,
            self._scalars: 10,
            self._constants: 4,
            self._aggregates: 8,
            self._windows: 10,
            self._grouping_sets: 4,
            self._distinct: 4,
            self._set_operation: 7,
            self._using: 5,
            self._inner_order: 1,
            self._series: 2,
            self._volatile: 1,
            self._delete: 4,
            self._mistake: 2,
        }
        made = self._random.choices(list(weights), list(weights.values()))[0]()
        if isinstance(made, Statement):
            return made
        named = self._clauses.named
        return Statement(sql("{}{}", optional("WITH {} ", listed(named)), made) if named else made)

    def _select(self) -> Sql:
        return self._result(self._clauses.body(self._random.choice([1, 1, 2])))

    def _subqueries(self) -> Sql:
        clauses, kind = self._clauses, self._random.choice([Kind.BOOL, self._result_kind()])
        source = clauses.aliased(clauses.relation(0, most_rows=150))
        items, subquery = source.scope.also_unique, clauses.subquery(source, 0, kind)
        if kind == Kind.BOOL and self._random.random() < 0.5:
            return sql("SELECT {} FROM {} WHERE {}", self._list(items), source.sql, subquery)
        return sql("SELECT {} FROM {}", self._list([*items, subquery]), source.sql)

    def _scalars(self) -> Sql:
        body = self._clauses.source(0)
        items = [self._expressions.value(self._result_kind(), body.scope, 2) for _ in range(3)]
        return sql("SELECT {}{}", self._list([*body.scope.also_unique, *items]), body.sql)

    def _constants(self) -> Sql:
        items = [self._expressions.value(self._result_kind(), Scope([]), 2) for _ in range(3)]
        return sql("SELECT {}", self._list(items))

    def _aggregates(self) -> Sql:
        rows = self._clauses.filtered(self._clauses.source(0), 1)
        lists = [self._expressions.expand(calls.LISTS, rows.scope)] if self._random.random() < 0.2 else []
        return self._result(self._clauses.grouped(rows), *lists)

    def _windows(self) -> Sql:
        clauses = self._clauses
        body = clauses.filtered(clauses.source(0), 0)
        return self._result(clauses.windowed(body), *body.scope.also_unique)

    def _grouping_sets(self) -> Sql:
        clauses, random = self._clauses, self._random
        rows = clauses.filtered(clauses.source(1), 0)
        keys = clauses.grouping_keys(rows, random.randint(1, 3))
        scope = clauses.aggregates(rows, keys)
        values = [self._expressions.value(self._result_kind(), scope, 0) for _ in range(2)]
        items = self._list([*keys, sql("grouping({})", random.choice(keys)), sql("count(*)"), *values])
        return sql("SELECT {}{} GROUP BY {}", items, rows.sql, grouping_sets(random, keys))

    def _distinct(self) -> Sql:
        random, expressions = self._random, self._expressions
        body = self._clauses.filtered(self._clauses.source(1), 0)
        keys = self._clauses.grouping_keys(body, random.randint(1, 3))
        match random.choice(["rows", "rows", "count", "on"]):
            case "rows":
                return sql(
                    "SELECT DISTINCT {}{}{}", self._list(keys), body.sql, self._order_by_all(len(keys))
                )
            case "count":
                template = "SELECT count(*) FROM (SELECT DISTINCT {}{}{}) distinct_rows"
                return sql(template, self._list(keys), body.sql, self._clauses.limit())
            case _:
                value = expressions.value(expressions.kind(body.scope), body.scope)
                items, references = self._list_and_references([keys[0], value])
                on, first = random.choices(references[0], k=2)
                order = expressions.total_order(body.scope)
                return sql("SELECT DISTINCT ON ({}) {}{} ORDER BY {}, {}", on, items, body.sql, first, order)

    def _set_operation(self) -> Sql:
        random = self._random
        names = random.choices([*COLUMNS, "sym", "k", "tag"], k=random.choice([1, 1, 2, 3]))

        def operand() -> Sql:
            body = self._clauses.body(1) if random.random() < 0.5 else self._clauses.source(0)
            values = [self._clauses.like_column(name, body.scope) for name in names]
            aliased = [sql(f"{{}} AS c{at}", value) for at, value in enumerate(values)]
            items = joined(random.choice([values, aliased]))
            assert body.scope.unique
            # No two rows agree in this, so it drops none.
            distinct = optional("DISTINCT ON ({}) ", body.scope.unique) if random.random() < 0.2 else NOTHING
            return sql("SELECT {}{}{}", distinct, items, body.sql)

        query = operand()
        for _ in range(random.choice([1, 1, 1, 2])):
            left, right = sql(random.choice(["{}", "({})"]), query), operand()
            query = shrinking_to(sql(f"{{}} {random.choice(_SET_OPERATORS)} {{}}", left, right), left, right)
        return sql("{}{}", query, self._order_by_all(len(names)))

    def _using(self) -> Sql:
        """The shared columns come first on each side, where DuckDB and the standard both put them in `*`."""
        random, clauses = self._random, self._clauses
        shared = random.sample(
            ["sym", "k", "day", "id", "n", "tag", "d", "f", "seen"], random.choice([1, 1, 2])
        )
        columns = [sql(name, kind=COLUMNS[name].kind) for name in shared]
        names, source, is_natural = ", ".join(shared), NOTHING, random.random() < 0.3
        for alias in "lrm"[: random.choice([2, 2, 2, 3])]:
            own = f"(SELECT {names}, id AS {alias}_id, x AS {alias}_x FROM {{}} own) {alias}"
            side = sql(own, clauses.relation(0, most_rows=30).sql)
            join = (
                f"NATURAL {random.choice(JOINS)} {{}}"
                if is_natural
                else f"{random.choice(JOINS)} {{}} USING ({names})"
            )
            source = side if source is NOTHING else shrinking_to(sql(f"{{}} {join}", source, side), source)
            columns += [sql(f"{alias}_id", kind=Kind.BIG), sql(f"{alias}_x", kind=Kind.DOUBLE)]
            columns.append(sql(f"{alias}.{shared[0]}", kind=COLUMNS[shared[0]].kind))
        body = clauses.filtered(Body(sql(" FROM {}", source), Scope(columns), 0, 0), 0)
        match random.choice(["*", "columns", "columns", "groups"]):
            case "*":
                return sql("SELECT *{}", body.sql)
            case "columns":
                return sql("SELECT {}{}", self._list([columns[0], *random.sample(columns, 3)]), body.sql)
            case _:
                return sql(f"SELECT {names}, count(*), sum(r_x){{}} GROUP BY {names}", body.sql)

    def _inner_order(self) -> Sql:
        """The standard leaves this order open, but both engines keep it."""
        source = self._clauses.aliased(self._random.choice(self._clauses.tables))
        inner = sql(
            "(SELECT id, tag FROM {} ORDER BY {})", source.sql, self._expressions.total_order(source.scope)
        )
        template = self._random.choice(
            ["SELECT * FROM {} sorted{}", "WITH sorted AS {} SELECT id FROM sorted{}"]
        )
        return replace(sql(template, inner, self._clauses.limit()), orders=True)

    def _series(self) -> Sql:
        """Sources that are not tables: table functions, VALUES and a recursive query."""
        forms = [
            "SELECT (SELECT count(*) FROM range(1, 4)) AS p, (SELECT count(*) FROM range(1, <count>)) AS q",
            "SELECT (SELECT sum(v) FROM range(<count>) s(v)), (SELECT sum(v) FROM range(<count>) s(v))",
            "SELECT v, count(b.id) FROM generate_series(-2, <digit>) s(v) LEFT JOIN b ON b.k = v GROUP BY v",
            "SELECT v FROM range(<digit>) s(v) EXCEPT ALL SELECT v FROM range(<digit>) s(v)",
            "SELECT v, count(*) FROM (VALUES (<literal_any>), (<literal_any>), (NULL)) s(v) GROUP BY v",
            "WITH RECURSIVE up(v) AS (SELECT 1 UNION ALL SELECT v + 2 FROM up WHERE v < <digit>)"
            " SELECT id FROM b WHERE k <not>IN (SELECT v FROM up)",
            "WITH RECURSIVE up(v) AS (SELECT n FROM c UNION SELECT (v + <digit>) % 7 FROM up)"
            " SELECT v FROM up",
        ]
        return self._expressions.expand(forms, Scope([]))

    def _volatile(self) -> Sql:
        """Each answer is certain only if `random()` runs once for each row."""
        drawn = "WITH drawn AS (SELECT id, random() AS v FROM b) SELECT count(*) FROM "
        forms = [
            drawn + "drawn l JOIN drawn r ON l.id = r.id AND l.v = r.v",
            drawn + "drawn WHERE v < 0.5 OR v + 0 >= 0.5",
            drawn + "drawn WHERE v <not>IN (SELECT v FROM drawn)",
            drawn + "(SELECT v FROM drawn UNION SELECT v FROM drawn) merged",
        ]
        return self._expressions.expand(forms, Scope([]))

    def _delete(self) -> Statement:
        random, clauses = self._random, self._clauses
        table = random.choice([table for table in clauses.tables if table.rows < 1000])
        name = table.sql.dorsal
        target = clauses.aliased(table, name)
        with_subqueries = replace(target.scope, make=partial(clauses.subquery, target, 0), share=0.1)
        condition = self._expressions.condition(with_subqueries if random.random() < 0.3 else target.scope)
        return Statement(sql(f"DELETE FROM {name} WHERE {{}}", condition), changes=name)

    def _mistake(self) -> Statement:
        source = self._clauses.aliased(self._clauses.tables[0])
        mistake = self._expressions.expand(scalars.MISTAKES, source.scope)
        return Statement(sql("SELECT {} FROM {}", mistake, source.sql), is_mistake=True)

    def _result(self, body: Body, *items: Sql) -> Sql:
        random, scope = self._random, body.scope
        keys = scope.columns if len(scope.columns) <= 3 else random.sample(scope.columns, 1)
        values = [self._expressions.value(self._result_kind(), scope) for _ in range(random.randint(1, 3))]
        selected = [*keys, *items, *values]
        if body.group_by and random.random() < 0.4:
            # The keys come first in the list. Any other item without an aggregate depends only on them.
            terms = joined(random.choice([sql(str(at)), key]) for at, key in enumerate(keys, 1))
            group_by = shrinking_to(random.choice([terms, terms, sql("ALL")]), body.group_by)
            body = replace(body, sql=body.sql.swap(body.group_by, group_by))
        if random.random() < 0.3 and (exact := [item for item in selected if item.kind in EXACT_KINDS]):
            return self._sorted_by_items(body, exact)
        order = self._order_by(self._expressions.total_order(scope)) if random.random() < 0.3 else NOTHING
        return sql("SELECT {}{}{}", self._list(selected), body.sql, order)

    def _sorted_by_items(self, body: Body, items: Sequence[Sql]) -> Sql:
        random, expressions = self._random, self._expressions
        select, references = self._list_and_references(items)
        terms = listed(
            sql("{}{}", random.choice(ways), expressions.word("direction"))
            for ways in random.choices(references, k=random.randint(1, 2))
        )
        total = sql("{}, {}", terms, expressions.total_order(body.scope))
        order = self._order_by(total) if random.random() < 0.7 else self._order_by_all(len(items))
        return sql("SELECT {}{}{}", select, body.sql, order)

    def _result_kind(self) -> Kind:
        return self._random.choice([*EXACT_KINDS, Kind.BIG, Kind.BOOL, *[Kind.ROUNDED] * 3])

    def _list(self, items: Sequence[Sql]) -> Sql:
        return self._list_and_references(items)[0]

    def _list_and_references(self, items: Sequence[Sql]) -> tuple[Sql, list[list[Sql]]]:
        """Return a select list, and for each item the ways in which an ORDER BY can refer to it."""
        random = self._random
        # A constant is not repeated, since a bare number would be a position.
        references = [
            [sql(str(at)), item] if _READS_ROWS.search(item.spell("dorsal")) else [sql(str(at))]
            for at, item in enumerate(items, 1)
        ]
        if random.random() < 0.5:
            repeated = random.sample(items, random.randint(0, 1))
            return listed(sql("{}", item) for item in [*items, *repeated]), references
        # If an alias hides a source column, `k` in an ORDER BY means the alias, and `t1.k` the column.
        aliases = [f"c{at}" for at in range(len(items))]
        aliases = random.choice([aliases, random.sample(list(COLUMNS)[:8], len(items))])
        select = listed(sql(f"{{}} AS {alias}", item) for item, alias in zip(items, aliases, strict=True))
        return select, [[*ways, sql(alias)] for ways, alias in zip(references, aliases, strict=True)]

    def _order_by(self, terms: Sql) -> Sql:
        limit = self._clauses.limit() if self._random.random() < 0.7 else NOTHING
        return replace(optional(" ORDER BY {}{}", terms, limit), orders=True)

    def _order_by_all(self, columns: int) -> Sql:
        """Perhaps sort by every column, so that only equal rows tie."""
        random = self._random
        if random.random() < 0.4:
            return NOTHING
        positions = [str(at) for at in random.sample(range(1, columns + 1), columns)]
        terms = random.choice([["ALL"], positions])
        return self._order_by(
            joined(sql(f"{term}{{}}", self._expressions.word("direction")) for term in terms)
        )
