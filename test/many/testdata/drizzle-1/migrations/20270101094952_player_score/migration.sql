ALTER TABLE `players` ADD `score` integer;--> statement-breakpoint
CREATE INDEX `players_score_idx` ON `players` (`score`);