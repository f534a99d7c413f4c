// The cluster under test. COVEY_URLS lists the nodes n1, n2, ... of `covey dev`,
// with commas between them.
import { randomBytes } from "node:crypto";

export const nodes = process.env.COVEY_URLS?.split(",") ?? [];
if (nodes.length === 0) throw new Error("COVEY_URLS is not set: start the tests with test/clients/run");

// Runs one statement by the plain route.
export async function post(url, sql) {
  const response = await fetch(`${url}sql`, { method: "POST", body: JSON.stringify({ sql }) });
  if (!response.ok) throw new Error(`${url}sql: ${response.status} ${await response.text()}`);
  return { ...(await response.json()), servedBy: response.headers.get("covey-served-by") };
}

// Makes an empty object, and returns its URL at its owner and at another node.
export async function freshObject() {
  const name = `t${randomBytes(8).toString("hex")}`;
  const urls = nodes.map((node) => `${node}/db/${name}/`);
  // Only the owner can run a write, even one that changes nothing.
  const { servedBy } = await post(urls[0], "PRAGMA user_version = 0");
  const owner = Number(/^n(\d+); role=owner$/.exec(servedBy)?.[1]) - 1;
  if (!urls[owner]) throw new Error(`cannot tell the owner from Covey-Served-By: ${servedBy}`);
  return { owner: urls[owner], other: urls[(owner + 1) % urls.length] };
}

export const routes = ["owner", "other"];
export const overWebSocket = (url) => url.replace(/^http/, "ws");
