// Kysely, through its libSQL dialect.
import { LibsqlDialect } from "@libsql/kysely-libsql";
import { Kysely, Migrator, sql } from "kysely";

const open = (connect) => new Kysely({ dialect: new LibsqlDialect({ client: connect() }) });

const createPets = (orm) =>
  orm.schema.createTable("pets")
    .addColumn("id", "integer", (c) => c.primaryKey().autoIncrement())
    .addColumn("name", "text", (c) => c.notNull().unique())
    .addColumn("legs", "integer", (c) => c.defaultTo(4))
    .execute();

export default {
  async "Kysely queries"({ connect, see, fails }) {
    const orm = open(connect);
    await createPets(orm);
    see((await orm.insertInto("pets").values({ name: "rex" }).executeTakeFirst()).insertId);
    see(await orm.insertInto("pets").values([{ name: "tweety", legs: 2 }, { name: "tom", legs: 4 }]).returningAll().execute());
    see((await orm.updateTable("pets").set({ legs: sql`legs - 1` }).where("legs", ">", 2).executeTakeFirst()).numUpdatedRows);
    await fails(orm.insertInto("pets").values({ name: "rex" }).execute());
    see(await orm.selectFrom("pets").select((e) => ["legs", e.fn.countAll().as("n")]).groupBy("legs").orderBy("legs").execute());
  },

  async "Kysely transactions"({ connect, see, fails }) {
    const orm = open(connect);
    await createPets(orm);
    await orm.transaction().execute((tx) => tx.insertInto("pets").values({ name: "kept" }).execute());
    await fails(orm.transaction().execute(async (tx) => {
      for (const name of ["lost", "kept"]) await tx.insertInto("pets").values({ name }).execute();
    }));
    see(await orm.selectFrom("pets").selectAll().execute());
  },

  async "Kysely migrations and introspection"({ connect, see }) {
    const orm = open(connect);
    const migrations = {
      "1_pets": { up: createPets },
      "2_age": { up: (db) => db.schema.alterTable("pets").addColumn("age", "real").execute() },
    };
    const migrator = new Migrator({ db: orm, provider: { getMigrations: async () => migrations } });
    for (let run = 0; run < 2; run++) {
      const { error, results } = await migrator.migrateToLatest();
      if (error) throw error;
      see(results);
    }
    see(await orm.introspection.getTables());
  },
};
