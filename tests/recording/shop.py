"""A program that knows nothing of the workbench: `python shop.py ORDERS`."""

import sqlite3
import sys


def list_orders(db):
    orders = db.execute("SELECT id FROM orders ORDER BY note").fetchall()
    return [db.execute("SELECT price FROM line WHERE order_id = ?", o).fetchall() for o in orders]


db, numbers = sqlite3.connect(":memory:"), [(n,) for n in range(int(sys.argv[1]))]
db.executescript(
    "CREATE TABLE orders (id INTEGER PRIMARY KEY, note); CREATE TABLE line (order_id, price)"
)
db.executemany("INSERT INTO orders VALUES (?, 'a secret')", numbers)
db.executemany("INSERT INTO line VALUES (?, 5)", numbers)
db.commit()
print("listed", len(list_orders(db)))
