"""The store's columns, which follow from the types of its rows."""

import glob
from typing import Any

import msgspec
from msgspec import inspect

from kapi2otel.model.requests import Activity, Request
from kapi2otel.store.tables import LineRow

# In the order of the fields of Rows.
TABLES: dict[str, type[msgspec.Struct]] = {
    "all_requests": Request,
    "all_lines": LineRow,
    "all_activity": Activity,
}
_NOT_STORED = "trace"
_SIMPLE_TYPES = {inspect.IntType: "BIGINT", inspect.BoolType: "BOOLEAN"}


def literal(value: object) -> str:
    """Return a value as SQL. Text from a log enters a statement only through this."""
    if isinstance(value, str):
        return "'" + str(value).replace("'", "''").replace("\0", "") + "'"
    if isinstance(value, tuple | list | set | frozenset):
        return f"({', '.join(map(literal, value)) or 'NULL'})"
    return "NULL" if value is None else repr(value)


def fields_of(row_type: type[msgspec.Struct]) -> list[msgspec.structs.FieldInfo]:
    return [each for each in msgspec.structs.fields(row_type) if each.name != _NOT_STORED]


def select_from_json(row_type: type[msgspec.Struct], path: str, first_id: int) -> str:
    """Return a query for the rows in a file, each with an `id` and with its defaults filled in."""
    fields = fields_of(row_type)
    types = ", ".join(f'"{each.name}": {literal(_sql_type(each.type))}' for each in fields)
    columns = ", ".join(
        f'coalesce("{each.name}", {literal(msgspec.to_builtins(each.default))}) AS "{each.name}"'
        if isinstance(each.default, str | int)
        else f'"{each.name}"'
        for each in fields
    )
    return (
        f"SELECT {first_id} + row_number() OVER () AS id, {columns} "
        f"FROM read_json({literal(glob.escape(path))}, hive_partitioning = false, "
        f"format = 'newline_delimited', columns = {{{types}}}, maximum_object_size = 2000000)"
    )


def _sql_type(annotation: Any) -> str:
    return _sql_type_of(inspect.type_info(annotation))


def _sql_type_of(info: inspect.Type) -> str:
    match info:
        case inspect.UnionType():
            return _sql_type_of(info.types[0])
        case inspect.VarTupleType():
            return f"{_sql_type_of(info.item_type)}[]"
        case inspect.DictType():
            return f"MAP(VARCHAR, {_sql_type_of(info.value_type)})"
        case inspect.StructType():
            parts = (f'"{field.name}" {_sql_type_of(field.type)}' for field in info.fields)
            return f"STRUCT({', '.join(parts)})"
    return _SIMPLE_TYPES.get(type(info), "VARCHAR")
