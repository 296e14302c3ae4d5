package cli

import (
	"context"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/troupe/troupe/internal/stores/sqlstore"
)

func storeCommand(out *printer, global *globalFlags) *cobra.Command {
	return parent("store", "Move a store", &cobra.Command{
		Use: "copy", Short: "Copy the SQLite store into Postgres", Args: takes(),
		Long: "Copy every run, wait, memory and token from the SQLite store in --data-dir into the Postgres at\n" +
			"--database-url. Stop whatever uses the SQLite store first. It is left as it is, and copying twice is safe.",
		Example: "  troupe store copy --database-url postgres://troupe@localhost/troupe",
		RunE: action(func(ctx context.Context, _ []string) error {
			if global.databaseURL == "" {
				return usage("say where to copy to, with --database-url or TROUPE_DATABASE_URL")
			}
			dir := global.dataDir()
			if files, _ := filepath.Glob(filepath.Join(dir, "*.db")); len(files) == 0 {
				return usage("%s holds no store: name the right folder with --data-dir", dir)
			}
			from, err := openStore(ctx, dir, "")
			if err != nil {
				return err
			}
			defer from.Close()
			to, err := openStore(ctx, "", global.databaseURL)
			if err != nil {
				return err
			}
			defer to.Close()
			if err := sqlstore.Copy(ctx, from, to); err != nil {
				return err
			}
			return out.print("Copied. Set TROUPE_DATABASE_URL wherever troupe runs.")
		}),
	})
}
