// The answers of the routes that the console calls. No page loads this file.

/**
 * @typedef {{epoch: number, generation: number, length: number}} Position
 * @typedef {{from: string, to: string}} TimeRange
 * @typedef {{resident: number, calls: number, commits: number, release_seconds: number, takeovers: number,
 *   incidents: number, replica_lag_bytes: number, bucket_lag_bytes: number}} Load
 * @typedef {{name: string, id: string, url: string, peer_addr: string, version: string, started: string,
 *   reachable: boolean, draining: boolean, starting?: boolean, short_of_disk?: boolean, load?: Load, problem?: string}} NodeInfo
 * @typedef {{name: string, id: string, url: string, version: string, since: string}} MissingNode
 * @typedef {{name: string, id: string, role: string, live: boolean, position: Position | null, lag_bytes: number}} Member
 * @typedef {{name: string, epoch: number, generation: number, owner: string | null, set: string[], quorum: number,
 *   sealed: boolean, position: Position, released: Position, members: Member[], size_bytes: number,
 *   bucket: {position: Position, lag_bytes: number, last_commit: string}, restorable: TimeRange | null,
 *   loss: {epoch: number, time: string, from: Position} | null}} ObjectInfo
 * @typedef {{objects: {name: string}[], next: string | null}} Listing
 * @typedef {{outcome: string, candidate: Position, votes: number, required: number, most_complete?: string}} Verdict
 * @typedef {{node: string, vote: string, position: Position | null}} Vote
 * @typedef {{key: string, problem?: string, time?: string, from_epoch?: number, epoch?: number, from_owner?: string,
 *   owner?: string, source?: string, verdict?: Verdict, refusal?: Verdict, votes: Vote[]}} Transition
 * @typedef {{transitions: Transition[], more: boolean}} Takeovers
 * @typedef {{type: "null"} | {type: "integer" | "text", value: string} | {type: "float", value: number}
 *   | {type: "blob", base64: string}} Value
 */

export {};
