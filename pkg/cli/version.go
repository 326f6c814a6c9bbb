package cli

import (
	"crypto/fips140"
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// stampedVersion is set by the linker in release builds.
var stampedVersion string

func version() string {
	if stampedVersion != "" {
		return stampedVersion
	}
	if info, found := debug.ReadBuildInfo(); found && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "dev"
}

// fipsNote names the cryptographic module of a FIPS build. GODEBUG can turn its FIPS mode off when the program starts.
func fipsNote(settings []debug.BuildSetting, enabled bool) string {
	for _, setting := range settings {
		if setting.Key != "GOFIPS140" || setting.Value == "off" {
			continue
		}
		note := ", FIPS 140-3 module " + setting.Value
		if !enabled {
			note += " with FIPS mode off"
		}
		return note
	}
	return ""
}

func newVersion() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			build := fmt.Sprintf("%s, %s/%s", runtime.Version(), runtime.GOOS, runtime.GOARCH)
			if info, found := debug.ReadBuildInfo(); found {
				build += fipsNote(info.Settings, fips140.Enabled())
			}
			_, err := fmt.Fprintf(cmd.OutOrStdout(), "crd-manager %s (%s)\n", version(), build)
			return err
		},
	}
}
