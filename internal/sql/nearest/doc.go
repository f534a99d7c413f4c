// Package nearest is libSQL's vector index, and vector_top_k.
//
// The index is an ordinary SQLite index on an expression: libsql_vector_idx gives a vector's
// code, which has one bit for each dimension. So SQLite itself keeps it true through writes,
// rollbacks, renames and VACUUM, and it is in the pages that replicas and forks have.
//
// A search reads every code, and gets from each a range in which its distance all but
// surely lies. It then reads rows, the most promising first, until no other could be nearer.
// The estimate and its error are those of RaBitQ (Gao and Long, SIGMOD 2024).
package nearest
