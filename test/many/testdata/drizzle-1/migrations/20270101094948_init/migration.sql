CREATE TABLE `players` (
	`id` integer PRIMARY KEY,
	`name` text,
	`team_id` integer,
	CONSTRAINT `fk_players_team_id_teams_id_fk` FOREIGN KEY (`team_id`) REFERENCES `teams`(`id`) ON DELETE CASCADE
);
--> statement-breakpoint
CREATE TABLE `teams` (
	`id` integer PRIMARY KEY,
	`name` text
);
