"""Results made visible: charts, tables, the HTML report and exports."""
