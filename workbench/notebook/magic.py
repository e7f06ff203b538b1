"""`%load_ext workbench` adds the `%%sql_cost` cell magic."""

from typing import Any

from workbench.probes.sql import record_sql
from workbench.probes.trace import SqlTrace


def load_ipython_extension(shell: Any) -> None:
    def sql_cost(line: str, cell: str) -> SqlTrace:
        """Run the cell and show its SQL by statement. `%%sql_cost name` also keeps the trace."""
        with record_sql() as trace:
            shell.ex(shell.transform_cell(cell))
        if name := line.strip():
            shell.user_ns[name] = trace
        return trace

    shell.register_magic_function(sql_cost, "cell")
