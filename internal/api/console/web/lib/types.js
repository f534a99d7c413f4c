// The answers of the routes that the console calls. No page loads this file.

/**
 * @typedef {{epoch: number, generation: number, length: number}} Position
 * @typedef {{from: string, to: string}} TimeRange
 * @typedef {{resident: number, calls: number, commits: number, release_seconds: number, takeovers: number,
 *   incidents: number, replica_lag_bytes: number, bucket_lag_bytes: number}} Load
 * @typedef {{name: string, id: string, url: string, peer_addr: string, version: string, started: string,
 *   reachable: boolean, draining: boolean, starting?: boolean, short_of_disk?: boolean, zone?: string, load?: Load, problem?: string}} NodeInfo
 * @typedef {{name: string, id: string, url: string, version: string, zone?: string, since: string, stopped?: boolean}} MissingNode
 * @typedef {{nodes: NodeInfo[], missing: MissingNode[], format_level: number, self: string}} Status
 * @typedef {{address: string, node?: string, zone?: string, up: boolean, leader: boolean, bytes?: number, quota_bytes?: number, problem?: string}} Seat
 * @typedef {{count: number, names: string[]}} ObjectList
 * @typedef {Status & {placement: {embedded: boolean, quorum: boolean, full: boolean, members: Seat[]},
 *   bucket: {url: string, up: boolean, failing?: string[], problem?: string}, problems: string[],
 *   objects: {resident: number, short_of_copies: ObjectList, waiting_for_vote: ObjectList, quorum_in_one_zone: ObjectList, unreported?: string[]}}} Health
 * @typedef {{run_seconds_per_sec: number, calls_per_sec: number, rows_written_per_sec: number, pages_read_per_sec: number,
 *   running_calls: number, open_transactions: number, memory_bytes: number}} Activity
 * @typedef {{name: string, problem: string}} Unanswered
 * @typedef {{objects: (Activity & {name: string, nodes: string[]})[], total: Activity, unanswered?: Unanswered[]}} Top
 * @typedef {{id: string, object: string, node: string, role: string, state: string, seconds: number, transaction_seconds: number,
 *   holds_writer: boolean, sql: string}} Query
 * @typedef {{queries: Query[], total: number, unanswered?: Unanswered[]}} Queries
 * @typedef {{name: string, code: string, message: string}} Failure
 * @typedef {{state: string, reason?: string, target: string, canaries?: string[], done: number, total: number, migrated: number,
 *   failures: Failure[], warnings?: string[]}} MigrationRun
 * @typedef {{prefix: string, newborn: string, run: MigrationRun, versions: {name: string, objects: number, failed: number}[], failures: Failure[]}} Migrated
 * @typedef {{block: string, max_size_mb: number, max_calls_per_sec: number, protected: boolean, begin: string, capture: boolean,
 *   labels?: Record<string, string>, sources?: Record<string, string>}} Settings
 * @typedef {{id: number, object: string, method: string, due?: string, set_aside: boolean, failures: number, error?: string}} ScheduledCall
 * @typedef {{name: string, id: string, role: string, live: boolean, position: Position | null, lag_bytes: number}} Member
 * @typedef {{name: string, epoch: number, generation: number, owner: string | null, set: string[], quorum: number,
 *   sealed: boolean, position: Position, released: Position, members: Member[], size_bytes: number,
 *   bucket: {position: Position, lag_bytes: number, last_commit: string}, restorable: TimeRange | null,
 *   loss: {epoch: number, time: string, from: Position} | null, last_operation: number, settings: Settings, tokens_revoked_before?: string,
 *   usage: {calls: number, rows_written: number, pages_read: number, run_seconds: number}, parent?: string, expires?: string,
 *   migration?: {name: string, error?: string}, calls?: {pending: number, set_aside: number, calls: ScheduledCall[]}}} ObjectInfo
 * @typedef {{kind: string, time: string, undo_at?: string, restored_to?: string, parent?: string}} Operation
 * @typedef {{deleted: boolean, restorable: TimeRange | null, operations: Operation[], more: boolean}} Operations
 * @typedef {{index: number, commits: number, first: string, last: string}} Slot
 * @typedef {TimeRange & {slots: Slot[], exact: boolean}} Commits
 * @typedef {{format: string, size_bytes: number, warnings: string[], skipped?: string[], table?: {name: string, rows: number}}} Imported
 * @typedef {{outcome: string, candidate: Position, votes: number, required: number, most_complete?: string}} Verdict
 * @typedef {{node: string, vote: string, position: Position | null}} Vote
 * @typedef {{key: string, problem?: string, time?: string, from_epoch?: number, epoch?: number, from_owner?: string,
 *   owner?: string, source?: string, verdict?: Verdict, refusal?: Verdict, votes: Vote[]}} Transition
 * @typedef {{transitions: Transition[], more: boolean}} Takeovers
 * @typedef {{type: "null"} | {type: "integer" | "text", value: string} | {type: "float", value: number}
 *   | {type: "blob", base64: string}} Value
 */

export {};
