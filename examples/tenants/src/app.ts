import { createServer, type IncomingMessage, type Server } from "node:http";
import { eq } from "drizzle-orm";
import { todos } from "./schema.js";
import type { Tenants } from "./tenants.js";

const ROUTE = /^\/([a-z0-9][a-z0-9-]{0,62})\/todos(?:\/(\d{1,15}))?$/;
const MAX_BODY_BYTES = 16_384;

type Answer = [status: number, body: unknown];

class HttpError extends Error {
  constructor(readonly status: number, message: string) {
    super(message);
  }
}

async function readBody(request: IncomingMessage): Promise<Record<string, unknown>> {
  let body = Buffer.alloc(0);
  for await (const chunk of request) {
    body = Buffer.concat([body, chunk]);
    if (body.length > MAX_BODY_BYTES) throw new HttpError(413, `the body is larger than ${MAX_BODY_BYTES} bytes`);
  }
  try {
    return { ...JSON.parse(body.toString()) };
  } catch {
    throw new HttpError(400, "the body is not JSON");
  }
}

function found<T>([row]: T[]): T {
  if (!row) throw new HttpError(404, "no such to-do");
  return row;
}

async function answer(tenants: Tenants, request: IncomingMessage): Promise<Answer> {
  const [, tenant, id] = ROUTE.exec(request.url ?? "") ?? [];
  if (!tenant) throw new HttpError(404, "the routes are /TENANT/todos and /TENANT/todos/ID");
  const db = tenants.open(tenant);
  const thisOne = eq(todos.id, Number(id));

  switch (`${request.method} ${id ? "one" : "all"}`) {
    case "GET all":
      return [200, await db.select().from(todos).orderBy(todos.id)];
    case "POST all": {
      const { title } = await readBody(request);
      if (typeof title !== "string" || title === "") throw new HttpError(400, '"title" must be some text');
      return [201, found(await db.insert(todos).values({ title }).returning())];
    }
    case "PATCH one": {
      const { done } = await readBody(request);
      if (typeof done !== "boolean") throw new HttpError(400, '"done" must be true or false');
      return [200, found(await db.update(todos).set({ done }).where(thisOne).returning())];
    }
    case "DELETE one":
      return [200, found(await db.delete(todos).where(thisOne).returning())];
    default:
      throw new HttpError(405, `this route does not take ${request.method}`);
  }
}

function failure(error: unknown): Answer {
  if (error instanceof HttpError) return [error.status, { error: error.message }];
  console.error(error);
  return [502, { error: "the database call failed" }];
}

/** Returns the service's HTTP server, not yet listening. */
export function createApp(tenants: Tenants): Server {
  return createServer(async (request, response) => {
    const [status, body] = await answer(tenants, request).catch(failure);
    response.writeHead(status, { "content-type": "application/json" }).end(`${JSON.stringify(body)}\n`);
  });
}
