package main

import "slices"

// checkTenants holds each read of a tenant against what had ended before it began.
func (p problems) checkTenants(byObject map[string][]*operation) {
	for _, operations := range byObject {
		for _, read := range operations {
			if read.Kind == opTenantRead && read.Outcome == done {
				p.checkMigrations(read, slices.Concat(byObject[tenantPrefix], operations))
				p.checkRows(read, operations)
			}
		}
	}
}

func (p problems) checkMigrations(read *operation, others []*operation) {
	applied := read.Tenant.Applied
	inOrder := true
	for i, number := range applied {
		inOrder = inOrder && number == int64(i+1)
	}
	if !inOrder || !slices.Equal(applied, read.Tenant.Recorded) {
		p.add(wrongMigrations, "%v", read)
		return
	}
	for _, op := range others {
		switch {
		case op.Outcome != done || op.End >= read.Start:
		case op.Kind == opMigrate && int64(len(applied)) < op.Value, op.Kind == opTenantRead && len(applied) < len(op.Tenant.Applied):
			p.add(missingMigration, "%v after %v", read, op)
			return
		}
	}
}

func (p problems) checkRows(read *operation, others []*operation) {
	rows := map[int64]bool{}
	for _, token := range read.Tenant.Parents {
		rows[token] = true
	}
	switch {
	case !rows[0] || !slices.Equal(read.Tenant.Parents, read.Tenant.Children):
		p.add(missingRow, "%v", read)
	case len(rows) < len(read.Tenant.Parents):
		p.add(duplicateWrite, "%v", read)
	}
	for _, op := range others {
		switch {
		case op.Kind != opTenantWrite:
		case op.Outcome == done && op.End < read.Start && !rows[op.Value]:
			p.add(missingRow, "%v after %v", read, op)
			return
		case op.Outcome == refused && rows[op.Value]:
			p.add(refusedWriteRan, "%v", op)
			return
		}
	}
}
