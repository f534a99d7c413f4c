// Package mirror shows a database as a client's local copy may have it: page for page, with
// nothing but what its tables hold. Free space is zeros, and hidden tables are empty.
//
// A [Digest] has the hashes of those pages. The table covey_pages(digest) gives the present
// digest, and then the pages that a copy with the given one lacks. So a copy comes out true
// whatever has happened to the database meanwhile, and the pull is an ordinary read.
//
// https://sqlite.org/fileformat2.html has the layout of the pages.
package mirror
