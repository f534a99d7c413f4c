PRAGMA foreign_keys=OFF;
BEGIN TRANSACTION;
CREATE TABLE IF NOT EXISTS "__drizzle_migrations" (
					id INTEGER PRIMARY KEY,
					hash text NOT NULL,
					created_at numeric,
					name text,
					applied_at TEXT
				);
INSERT INTO __drizzle_migrations VALUES(1,'f468e0c0d6b0e14f21ca875cb2cbd7ae71c676ed23e180465283bd71ddada587',1798796988000,'20270101094948_init','2027-01-01T09:49:51.060Z');
INSERT INTO __drizzle_migrations VALUES(2,'f6c5b77a64ad3fe90605e38850c00f2c530136a43ec40e755018f81e6f3f8a8a',1798796990000,'20270101094950_team_name_required','2027-01-01T09:49:51.060Z');
CREATE TABLE `players` (
	`id` integer PRIMARY KEY,
	`name` text,
	`team_id` integer,
	CONSTRAINT `fk_players_team_id_teams_id_fk` FOREIGN KEY (`team_id`) REFERENCES `teams`(`id`) ON DELETE CASCADE
);
INSERT INTO players VALUES(1,'ann',1);
INSERT INTO players VALUES(2,'bob',1);
INSERT INTO players VALUES(3,'cy',2);
CREATE TABLE IF NOT EXISTS "teams" (
	`id` integer PRIMARY KEY,
	`name` text DEFAULT 'unnamed' NOT NULL
);
INSERT INTO teams VALUES(1,'red');
INSERT INTO teams VALUES(2,'blue');
COMMIT;
