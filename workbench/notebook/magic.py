"""`%load_ext workbench` adds the `%%sql_cost` cell magic."""

import ast
from typing import Any

from workbench.base.errors import InputError
from workbench.probes.sql import record_sql
from workbench.probes.sql_trace import SqlTrace


def _name_in(line: str) -> str:
    if (name := line.partition("#")[0].strip()) and not name.isidentifier():
        raise InputError(f"%%sql_cost takes one name to keep its trace under, not {name!r}")
    return name


def load_ipython_extension(shell: Any) -> None:
    def kept(name: str, trace: SqlTrace) -> SqlTrace:
        if name:
            shell.user_ns[name] = trace
        return trace

    def sql_cost(line: str, cell: str) -> SqlTrace:
        """Run the cell and show its SQL by statement. `%%sql_cost name` also keeps the trace."""
        name = _name_in(line)
        with record_sql() as trace:
            shell.ex(shell.transform_cell(cell))
        return kept(name, trace)

    async def awaiting_sql_cost(line: str, cell: str) -> SqlTrace:
        name = _name_in(line)
        code = compile(shell.transform_cell(cell), "<cell>", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
        with record_sql() as trace:
            await eval(code, shell.user_ns)
        return kept(name, trace)

    def await_if_needed(lines: list[str]) -> list[str]:
        """A magic cannot await, so a cell that does becomes a call of the function above."""
        magic, _, line = "".join(lines[:1]).strip().partition(" ")
        cell = "".join(lines[1:])
        if magic == "%%sql_cost" and shell.should_run_async(
            cell, transformed_cell=shell.transform_cell(cell)
        ):
            return [f"await get_ipython().awaiting_sql_cost({line!r}, {cell!r})\n"]
        return lines

    shell.awaiting_sql_cost = awaiting_sql_cost
    shell.input_transformers_cleanup.append(await_if_needed)
    shell.register_magic_function(sql_cost, "cell")
