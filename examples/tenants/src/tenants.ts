import { fileURLToPath } from "node:url";
import { createClient } from "@libsql/client/http";
import type { LibSQLDatabase } from "drizzle-orm/libsql";
import { drizzle } from "drizzle-orm/libsql/http";
import { migrate } from "drizzle-orm/libsql/migrator";

const migrationsFolder = fileURLToPath(new URL("../migrations", import.meta.url));
const MAX_REMEMBERED = 10_000;

/** Opens each tenant's database. Covey creates it at its first call. */
export class Tenants {
  readonly #opened = new Map<string, Promise<LibSQLDatabase>>();

  constructor(private readonly url: string, private readonly token?: string) {}

  /** Returns the tenant's database, with every migration applied. */
  open(tenant: string): Promise<LibSQLDatabase> {
    let db = this.#opened.get(tenant);
    if (!db) {
      // An HTTP client holds no connection, so forgetting one costs nothing.
      if (this.#opened.size >= MAX_REMEMBERED) this.#opened.clear();
      db = this.#migrated(tenant);
      this.#opened.set(tenant, db);
      db.catch(() => this.#opened.delete(tenant));
    }
    return db;
  }

  async #migrated(tenant: string): Promise<LibSQLDatabase> {
    // The client needs the trailing slash.
    const url = new URL(`/db/todos-${tenant}/`, this.url).href;
    const db = drizzle(createClient({ url, authToken: this.token }));
    // If another process migrates at the same moment, the loser's transaction
    // rolls back, and its second try finds nothing left to do.
    await migrate(db, { migrationsFolder }).catch(() => migrate(db, { migrationsFolder }));
    return db;
  }
}
