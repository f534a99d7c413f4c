PRAGMA foreign_keys=OFF;
BEGIN TRANSACTION;
CREATE TABLE IF NOT EXISTS "__drizzle_migrations" (
			id SERIAL PRIMARY KEY,
			hash text NOT NULL,
			created_at numeric
		);
INSERT INTO __drizzle_migrations VALUES(NULL,'47fa0a6aecaed3b8b248e563e45760aec2e667ff34df631542e53ff4c2a4765e',1798796983945);
INSERT INTO __drizzle_migrations VALUES(NULL,'a26fde07899c5c68b58723406dbec2db281c8882f5dbde787f481e5c4c90bdf3',1798796985636);
CREATE TABLE `players` (
	`id` integer PRIMARY KEY NOT NULL,
	`name` text,
	`team_id` integer,
	FOREIGN KEY (`team_id`) REFERENCES `teams`(`id`) ON UPDATE no action ON DELETE cascade
);
INSERT INTO players VALUES(1,'ann',1);
INSERT INTO players VALUES(2,'bob',1);
INSERT INTO players VALUES(3,'cy',2);
CREATE TABLE IF NOT EXISTS "teams" (
	`id` integer PRIMARY KEY NOT NULL,
	`name` text DEFAULT 'unnamed' NOT NULL
);
INSERT INTO teams VALUES(1,'red');
INSERT INTO teams VALUES(2,'blue');
COMMIT;
