// Package public lends the driver's errors to Covey's other public packages, and keeps that out of the driver's API.
package public

// Error turns a *call.Failure into a *client.Error, and leaves other errors alone. Package client sets it, so import that too.
var Error func(error) error
