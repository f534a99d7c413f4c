-- AlterTable
ALTER TABLE "players" ADD COLUMN "score" INTEGER;

-- CreateIndex
CREATE INDEX "players_score_idx" ON "players"("score");
