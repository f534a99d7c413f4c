// Package migrate keeps the objects under a prefix at one schema. docs/migrations.md describes it for users.
//
// The truth is each object's own record, a table that is written in the same transaction as
// the migration. So a migration is applied once, however many nodes try it. All else only says
// whom to visit:
//
//   - A plan is the files and options of one run, in the bucket. It never changes.
//   - The run's progress is beside it, written by compare-and-swap by whichever node leads.
//   - A policy.Schema, which every node has in memory, names the newest run.
//   - An archive.Migration, on the manifest's card, sums up an object's record.
//
// A [Library] reads plans, and brings an object that is new or behind up to date before its
// owner serves it. A [Service] starts, leads and reports runs.
package migrate
