package main

import "github.com/spf13/cobra"

func activityCommands() []*cobra.Command { return nil }
