// libSQL's side of `go run ./bench --parts vectors`, on a local file. It takes a plan in JSON, and prints its figures.
import { readFileSync } from "node:fs";
import Database from "libsql";

const plan = JSON.parse(process.argv[2]);
const data = readFileSync(plan.vectors);
const vector = (i) => data.subarray(i * plan.vectorBytes, (i + 1) * plan.vectorBytes);
const db = new Database(plan.database);

const nanoseconds = (work) => {
  const began = process.hrtime.bigint();
  work();
  return Number(process.hrtime.bigint() - began);
};
const fill = (rows) => {
  const insert = db.prepare(plan.insert);
  return nanoseconds(db.transaction(() => {
    for (let i = 0; i < rows; i++) insert.run([i, vector(plan.queries + i)]);
  }));
};
const ask = (sql) => {
  const [statement, times, answers] = [db.prepare(sql).raw(), [], []];
  for (let i = 0; i < plan.queries; i++) times.push(nanoseconds(() => answers.push(statement.all([vector(i)]).flat())));
  return { times, answers };
};
const usedPages = () => db.prepare(plan.usedPages).raw().get()[0];

db.exec(`PRAGMA journal_mode=WAL; PRAGMA cache_size=-1000000; ${plan.table}`);
fill(plan.scanRows);
const scan = ask(plan.scan);
db.exec(`DELETE FROM t; ${plan.index}`);
const inserts = fill(plan.insertRows);
const [search, withIndex] = [ask(plan.search), usedPages()];
db.exec("DROP INDEX near");
console.log(JSON.stringify({ scan, inserts, search, indexPages: withIndex - usedPages() }));
