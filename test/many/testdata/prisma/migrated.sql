PRAGMA foreign_keys=OFF;
BEGIN TRANSACTION;
CREATE TABLE IF NOT EXISTS "_prisma_migrations" (
    "id"                    TEXT PRIMARY KEY NOT NULL,
    "checksum"              TEXT NOT NULL,
    "finished_at"           DATETIME,
    "migration_name"        TEXT NOT NULL,
    "logs"                  TEXT,
    "rolled_back_at"        DATETIME,
    "started_at"            DATETIME NOT NULL DEFAULT current_timestamp,
    "applied_steps_count"   INTEGER UNSIGNED NOT NULL DEFAULT 0
);
INSERT INTO _prisma_migrations VALUES('e758c754-685d-44f1-b790-52d620a234c1','001b3aa36d532cd7e74c54698ae7d1d3470dba2c942a238b586a45d555364e03','2027-01-01T09:53:47.641+00:00','20270101095136_init',NULL,NULL,'2027-01-01T09:53:47.620+00:00',1);
INSERT INTO _prisma_migrations VALUES('b6d37c30-ab48-4da3-a445-8d563326823f','13906361923be49d923b857c8bc434982b02ad1abb48844abe9055960805d0be','2027-01-01T09:53:47.667+00:00','20270101095238_team_name_required',NULL,NULL,'2027-01-01T09:53:47.647+00:00',1);
CREATE TABLE IF NOT EXISTS "players" (
    "id" INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT,
    "name" TEXT,
    "team_id" INTEGER,
    CONSTRAINT "players_team_id_fkey" FOREIGN KEY ("team_id") REFERENCES "teams" ("id") ON DELETE CASCADE ON UPDATE CASCADE
);
INSERT INTO players VALUES(1,'ann',1);
INSERT INTO players VALUES(2,'bob',1);
INSERT INTO players VALUES(3,'cy',2);
CREATE TABLE IF NOT EXISTS "teams" (
    "id" INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT,
    "name" TEXT NOT NULL DEFAULT 'unnamed'
);
INSERT INTO teams VALUES(1,'red');
INSERT INTO teams VALUES(2,'blue');
DELETE FROM sqlite_sequence;
INSERT INTO sqlite_sequence VALUES('teams',2);
INSERT INTO sqlite_sequence VALUES('players',3);
COMMIT;
