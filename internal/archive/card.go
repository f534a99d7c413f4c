package archive

import "time"

// Card is what a manifest says of its object for listings and chores. No safety rule leans on it.
type Card struct {
	// Created is zero for an object whose history had moved on before there were cards.
	Created time.Time `json:"created,omitzero"`
	// Parent is the object that this one was forked from.
	Parent string `json:"parent,omitempty"`
	// Expires is when the object deletes itself.
	Expires time.Time `json:"expires,omitzero"`
	// RestoredTo is the time that the last operation went back to, if that was a restore.
	RestoredTo time.Time `json:"restored_to,omitzero"`
	// Pages is the database's size after the image's last segment, or zero if that was not recorded.
	Pages uint32 `json:"pages,omitempty"`
	// Migration is nil until the content has been compared with a prefix's schema.
	Migration *Migration `json:"migration,omitempty"`
	// Schedules is set once the object may have had scheduled calls.
	Schedules bool `json:"schedules,omitempty"`
	// Alarm is the key that was last written to wake the object for its scheduled calls. It may be gone.
	Alarm string `json:"alarm,omitempty"`
}

// Migration sums up the record that an object keeps of its migrations. The record may be ahead of it.
type Migration struct {
	// Number is how many have been applied, and Name is the last one's.
	Number int    `json:"number"`
	Name   string `json:"name,omitempty"`
	// Digest covers the names and checksums of all of them.
	Digest string `json:"digest,omitempty"`
	// Error says why the next one failed, if it did.
	Error string `json:"error,omitempty"`
}

// Created is when the object came into being, or zero if that is not known.
func (m *Manifest) Created() time.Time {
	if m.Card.Created.IsZero() && len(m.Earlier) == 0 {
		return m.Image.Since
	}
	return m.Card.Created
}

// cardAfter is the card of the object that follows m in a step that was made at a time. It is a new one if m has no object.
func (m *Manifest) cardAfter(at time.Time) Card {
	if !m.Exists() {
		return Card{Created: at}
	}
	card := m.Card
	card.Created, card.Pages = m.Created(), 0
	return card
}
