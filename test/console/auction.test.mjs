// The example's page, against a cluster of the example's own binary.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { test } from "node:test";
import { nodes } from "../clients/cluster.mjs";
import { button, kill, until, visit } from "./browser.mjs";

test("a bid shows on another page, and the timer pays the seller after the lot's node has died", async (t) => {
  const site = spawn(process.env.COVEY_BIN, ["web"], { env: { COVEY_URL: nodes.join(), PORT: "0" }, stdio: ["ignore", "pipe", "inherit"] });
  t.after(() => site.kill());
  const [url] = await once(createInterface(site.stdout), "line");
  const [{ page: bidder }, { page: onlooker }] = [await visit(t, url, "/"), await visit(t, url, "/")];
  const shows = (text) => onlooker.getByRole("status").getByText(text).waitFor();

  await shows("Not open yet");
  await bidder.getByLabel("Seconds").fill("8");
  await button(bidder, "Open").click();
  await bidder.getByLabel("Bidder").fill("<b>me</b>");
  await bidder.getByLabel("Cents").fill("150");
  await button(bidder, "Bid").click();
  await shows("150 from <b>me</b>. Ends");
  await button(bidder, "Bid").click();
  await bidder.getByRole("alert").getByText("bid more than 150").waitFor();

  kill((await (await fetch(`${nodes[0]}/admin/objects/lot-clock`)).json()).owner);
  await shows("150 from <b>me</b>. Over.");
  let sales;
  await until("the seller is paid", async () => {
    sales = await Promise.any(nodes.map(async (node) => (await (await fetch(`${node}/db/seller-shop/sql`, { method: "POST", body: '{"sql": "SELECT * FROM sales"}' })).json()).rows));
    return sales?.length > 0;
  });
  assert.deepEqual(sales, [["lot-clock", 150]]);
});
