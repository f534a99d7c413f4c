// Three nodes of a test's own, which it may kill.
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";

// Asks until the answer is truthy. An error counts as no.
export async function until(what, holds) {
  for (const deadline = Date.now() + 60_000; ; await setTimeout(25)) {
    let cause;
    try {
      const answer = await holds();
      if (answer) return answer;
    } catch (error) {
      cause = error;
    }
    if (Date.now() > deadline) throw new Error(`waited in vain until ${what}`, { cause });
  }
}

// It is empty for a process that is gone.
const stateOf = (pid) => spawnSync("ps", ["-o", "stat=", "-p", pid], { encoding: "utf8" }).stdout.trim();

export async function startCluster(dir, settings) {
  const dev = spawn(process.env.COVEY_BIN, ["dev", "--dir", dir, "--port", "0", "--restart-after", "200ms"], { env: { ...process.env, ...settings } });
  let output = "";
  for (const stream of [dev.stdout, dev.stderr]) stream.on("data", (text) => (output += text));
  const urls = await until("the nodes are listed", () => {
    const found = [1, 2, 3].map((i) => new RegExp(`n${i}\\s+(http://[\\d.:]+)`).exec(output)?.[1]);
    return found.every(Boolean) && found;
  });
  const admin = async (method, path, body) => {
    const response = await fetch(`${urls[0]}/admin/${path}`, { method, body: body?.constructor === Object ? JSON.stringify(body) : body });
    if (!response.ok) throw new Error(`${path}: ${await response.text()}`);
    return response.headers.get("content-type") === "application/json" ? response.json() : Buffer.from(await response.arrayBuffer());
  };
  const awaitWhole = () => until("the cluster is whole", async () => {
    const { nodes, format_level: level } = await admin("GET", "nodes?load=true");
    return level > 1 && nodes.length === 3 && nodes.every((node) => node.load && !node.problem && !node.starting);
  });
  await awaitWhole();
  const pidOf = (name) => Number(readFileSync(join(dir, `${name}.pid`), "utf8"));
  return {
    urls,
    admin,
    // Kills nodes, perhaps with their copies, and returns once they are back.
    async kill(names, { wipe = false } = {}) {
      const pids = names.map(pidOf);
      dev.kill("SIGSTOP");
      for (const pid of pids) process.kill(pid, "SIGKILL");
      // Their parent may reap one before it has stopped.
      await until("they are dead", () => pids.every((pid) => /^(Z|$)/.test(stateOf(pid))));
      if (wipe) for (const name of names) rmSync(join(dir, name, "store"), { recursive: true });
      dev.kill("SIGCONT");
      await until("they run again", () => names.every((name) => !pids.includes(pidOf(name))));
      await awaitWhole();
    },
    async stop() {
      dev.kill("SIGCONT");
      dev.kill();
      await once(dev, "exit");
    },
  };
}
