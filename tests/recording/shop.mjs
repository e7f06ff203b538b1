// The same program as shop.py, on either of Node's drivers: `node shop.mjs ORDERS DRIVER`.
const [orders, driver] = process.argv.slice(2);
const module = await import(driver);
const db = new (module.DatabaseSync ?? module.default)(":memory:");

function listOrders() {
  const lines = db.prepare("SELECT price FROM line WHERE order_id = ?");
  const found = [];
  for (const { id } of db.prepare("SELECT id FROM orders ORDER BY note").all()) {
    found.push(lines.all(id));
  }
  return found;
}

db.exec("CREATE TABLE orders (id INTEGER PRIMARY KEY, note); CREATE TABLE line (order_id, price)");
for (let n = 0; n < Number(orders); n++) {
  db.prepare("INSERT INTO orders VALUES (:n, ?)").run({ n }, "a secret");
  db.prepare("INSERT INTO line VALUES (?, 5)").run(n);
}
console.log("listed", listOrders().length);
