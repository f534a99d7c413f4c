// Prints the first of COUNT consecutive free ports on loopback. They lie below the
// range that the kernel hands out, so that no outgoing connection takes one.
import { randomInt } from "node:crypto";
import { createServer } from "node:net";

const isFree = (port) => new Promise((resolve) => {
  const server = createServer().on("error", () => resolve(false));
  server.listen(port, "127.0.0.1", () => server.close(() => resolve(true)));
});

const length = Number(process.argv[2]);
for (let attempt = 0; attempt < 100; attempt++) {
  const first = randomInt(20_000, 30_000);
  if ((await Promise.all(Array.from({ length }, (_, i) => isFree(first + i)))).every(Boolean)) {
    console.log(String(first));
    process.exit(0);
  }
}
throw new Error(`found no ${length} free ports in a row`);
