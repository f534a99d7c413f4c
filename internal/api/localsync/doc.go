// Package localsync keeps clients' local copies of an object up to date: those of libSQL's
// syncUrl, and those of Turso's sync engine. Both write through Hrana, and pull pages here.
//
// A pull is one read of [mirror.Query], so it needs only the digest of what the client has.
// Turso's client keeps that for us, as its revision. libSQL's keeps two numbers, so a
// [numbering] in the bucket says what they stand for.
package localsync
