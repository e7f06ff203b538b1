"""`%load_ext workbench` adds the `%%sql_cost` cell magic."""

import ast
from typing import Any

from workbench.probes.sql import record_sql
from workbench.probes.sql_trace import SqlTrace


def load_ipython_extension(shell: Any) -> None:
    def kept(line: str, trace: SqlTrace) -> SqlTrace:
        if name := line.strip():
            shell.user_ns[name] = trace
        return trace

    def sql_cost(line: str, cell: str) -> SqlTrace:
        """Run the cell and show its SQL by statement. `%%sql_cost name` also keeps the trace."""
        with record_sql() as trace:
            shell.ex(shell.transform_cell(cell))
        return kept(line, trace)

    async def awaiting_sql_cost(line: str, cell: str) -> SqlTrace:
        code = compile(shell.transform_cell(cell), "<cell>", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
        with record_sql() as trace:
            await eval(code, shell.user_ns)
        return kept(line, trace)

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
