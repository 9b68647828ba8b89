package controller

import (
	"context"
	"fmt"
	"slices"
	"strings"
)

// undoCheck is what the last pass saw of a Deployment's gates.
type undoCheck struct {
	revision string
	gates    []string
	// done is true once it is known whether this revision came with the loss of a gate.
	done bool
}

// warnOfUndoneGates tells of the gates that kubectl rollout undo has removed. Only a read from the API server shows
// them, so a gate that disappears with a change of revision calls for one. After an undo while no daemon ran, the
// warning comes with the next such read, which is no later than the start of the next update.
func (p *pass) warnOfUndoneGates(ctx context.Context) error {
	observed := p.State.ObservedGeneration >= p.State.Generation
	if p.Revision == "" || !observed || p.Invalid != nil {
		return nil
	}
	last := p.memory.undo
	next := undoCheck{revision: p.Revision, gates: p.Settings.Gates.List(), done: last.done}
	if last.revision != "" && last.revision != next.revision {
		lostAGate := slices.ContainsFunc(last.gates, func(gate string) bool { return !slices.Contains(next.gates, gate) })
		if lostAGate && !p.proven {
			return errNeedsProof
		}
		next.done = !lostAGate
	}
	if !next.done && len(p.UndoneGates) > 0 {
		p.warnAndNotify(ctx, reasonGateUndone, fmt.Sprintf("a return to an earlier revision, as by kubectl rollout undo, has restored "+
			"its annotations, so this no longer holds updates: %s; set it again if it should", strings.Join(p.UndoneGates, ", ")))
	}
	next.done = next.done || p.proven
	p.memory.undo = next
	return nil
}
