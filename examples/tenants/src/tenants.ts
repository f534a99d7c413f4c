import { createClient } from "@libsql/client/http";
import type { LibSQLDatabase } from "drizzle-orm/libsql";
import { drizzle } from "drizzle-orm/libsql/http";

/** Opens each tenant's database. Covey creates it at its first call, with every migration applied. */
export class Tenants {
  constructor(private readonly url: string, private readonly token?: string) {}

  /** Makes no call, and holds no connection. */
  open(tenant: string): LibSQLDatabase {
    // The client needs the trailing slash.
    const url = new URL(`/db/todos-${tenant}/`, this.url).href;
    return drizzle(createClient({ url, authToken: this.token }));
  }
}
