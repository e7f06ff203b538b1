"""Eight small programs for an index advisor to advise. Run as `planted.py NAME DATABASE`."""

import sqlite3
import sys
from contextlib import closing
from random import Random

ROWS = 3000


def fill(db, table, row, count=ROWS):
    chance = Random(table)
    rows = [row(number, chance) for number in range(1, count + 1)]
    db.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * len(rows[0]))})", rows)


def text(chance, size=60):
    return chance.randbytes(size // 2).hex()


class Logins:
    """A lookup by an expression, which scans."""

    schema = "CREATE TABLE users (id INTEGER PRIMARY KEY, email TEXT, bio TEXT, logins INT)"

    def fill(self, db):
        fill(db, "users", lambda n, r: (n, f"User{n}@example.org", text(r), 0))

    def run(self, db, r):
        for _ in range(40):
            email = f"user{r.randint(1, ROWS)}@example.org"
            user, _ = db.execute(
                "SELECT id, bio FROM users WHERE lower(email) = ?", [email]
            ).fetchone()
            db.execute("UPDATE users SET logins = logins + 1 WHERE id = ?", [user])


class Feed:
    """The newest few of many, which are all read and sorted."""

    schema = """CREATE TABLE posts (id INTEGER PRIMARY KEY, topic INT, posted INT, body TEXT);
        CREATE INDEX posts_topic ON posts(topic)"""

    def fill(self, db):
        fill(db, "posts", lambda n, r: (n, n % 5, r.getrandbits(40), text(r)))

    def run(self, db, r):
        newest = "SELECT id, body FROM posts WHERE topic = ? ORDER BY posted DESC LIMIT 10"
        for turn in range(60):
            db.execute(newest, [turn % 5]).fetchall()
            if turn % 6 == 0:
                db.execute("INSERT INTO posts VALUES (NULL, ?, ?, ?)", [1, 2**40 + turn, text(r)])


class Invoices:
    """A join that lacks an index on each side."""

    schema = """CREATE TABLE invoices (id INTEGER PRIMARY KEY, customer INT, note TEXT);
        CREATE TABLE lines (id INTEGER PRIMARY KEY, invoice INT, cents INT, item TEXT)"""

    def fill(self, db):
        fill(db, "invoices", lambda n, r: (n, r.randrange(300), text(r)), ROWS // 3)
        fill(db, "lines", lambda n, r: (n, r.randrange(ROWS // 3), r.randrange(9999), text(r)))

    def run(self, db, r):
        owed = """SELECT sum(l.cents) FROM invoices i JOIN lines l ON l.invoice = i.id
            WHERE i.customer = ?"""
        for _ in range(30):
            db.execute(owed, [r.randrange(300)]).fetchall()


class Queue:
    """A few waiting jobs among many that are done."""

    schema = "CREATE TABLE jobs (id INTEGER PRIMARY KEY, state TEXT, due INT, payload TEXT)"

    def fill(self, db):
        fill(db, "jobs", lambda n, r: (n, "done", r.getrandbits(30), text(r)))

    def run(self, db, r):
        first = "SELECT id, payload FROM jobs WHERE state = 'waiting' ORDER BY due LIMIT 1"
        for _ in range(40):
            db.execute(
                "INSERT INTO jobs VALUES (NULL, 'waiting', ?, ?)", [r.getrandbits(30), text(r)]
            )
            [(job, _)] = db.execute(first).fetchall()
            db.execute("UPDATE jobs SET state = 'done' WHERE id = ?", [job])


class Sensors:
    """One scan among a thousand commits. The obvious index costs more than it saves."""

    schema = "CREATE TABLE readings (id INTEGER PRIMARY KEY, sensor INT, value REAL)"

    def fill(self, db):
        fill(db, "readings", lambda n, r: (n, r.randrange(500), r.random()))

    def run(self, db, r):
        for _ in range(1000):
            db.execute("INSERT INTO readings VALUES (NULL, ?, ?)", [r.randrange(500), r.random()])
            db.execute("SELECT last_insert_rowid()").fetchall()
        db.execute("SELECT max(value) FROM readings WHERE sensor = ?", [7]).fetchall()


class Audit:
    """Two indexes that every write pays for and nothing reads, beside two that must stay."""

    schema = """CREATE TABLE audit (id INTEGER PRIMARY KEY, token TEXT, actor INT, ip TEXT, at INT);
        CREATE UNIQUE INDEX audit_token ON audit(token); CREATE INDEX audit_actor ON audit(actor);
        CREATE INDEX audit_ip ON audit(ip); CREATE INDEX audit_at ON audit(at)"""

    def fill(self, db):
        fill(db, "audit", lambda n, r: (n, text(r, 16), r.randrange(900), text(r, 8), n))

    def run(self, db, r):
        for at in range(ROWS, ROWS + 100):
            values = text(r, 16), r.randrange(900), text(r, 8), at
            db.execute("INSERT INTO audit VALUES (NULL, ?, ?, ?, ?)", values)
            db.execute("SELECT ip FROM audit WHERE actor = ?", [r.randrange(900)]).fetchall()


class Cache:
    """Healthy: every statement goes by the primary key."""

    schema = "CREATE TABLE cache (key TEXT PRIMARY KEY, value TEXT)"

    def fill(self, db):
        fill(db, "cache", lambda n, r: (f"k{n}", text(r)))

    def run(self, db, r):
        for _ in range(100):
            db.execute(
                "SELECT value FROM cache WHERE key = ?", [f"k{r.randrange(ROWS)}"]
            ).fetchall()
            db.execute("REPLACE INTO cache VALUES (?, ?)", [f"k{r.randrange(ROWS)}", text(r)])


class Shop:
    """Healthy: an indexed join, a sorted page, and a scan of a tiny table."""

    schema = """CREATE TABLE regions (id INTEGER PRIMARY KEY, name TEXT);
        CREATE TABLE orders (id INTEGER PRIMARY KEY, buyer INT, placed INT, region INT, note TEXT);
        CREATE INDEX orders_buyer ON orders(buyer, placed)"""

    def fill(self, db):
        fill(db, "regions", lambda n, r: (n, text(r, 8)), 6)
        fill(db, "orders", lambda n, r: (n, r.randrange(100), n, r.randint(1, 6), text(r)))

    def run(self, db, r):
        page = """SELECT o.note, g.name FROM orders o JOIN regions g ON g.id = o.region
            WHERE o.buyer = ? ORDER BY o.placed DESC LIMIT 20"""
        for placed in range(ROWS, ROWS + 60):
            db.execute("SELECT id, name FROM regions ORDER BY name").fetchall()
            db.execute(page, [buyer := r.randrange(100)]).fetchall()
            db.execute("INSERT INTO orders VALUES (NULL, ?, ?, 1, ?)", [buyer, placed, text(r)])


PLANTED = {
    kind.__name__: kind() for kind in (Logins, Feed, Invoices, Queue, Sensors, Audit, Cache, Shop)
}


def create(name, path):
    with closing(sqlite3.connect(path)) as db, db:
        db.executescript(PLANTED[name].schema)
        PLANTED[name].fill(db)


if __name__ == "__main__":
    with closing(sqlite3.connect(sys.argv[2], isolation_level=None)) as connection:
        connection.execute("PRAGMA journal_mode = WAL")
        connection.execute("PRAGMA synchronous = OFF")
        PLANTED[sys.argv[1]].run(connection, Random(1))
