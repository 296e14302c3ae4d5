package app

import (
	"path/filepath"

	"github.com/troupe/troupe/internal/text/userid"
	"github.com/troupe/troupe/internal/tools/builtin/teamfs"
	"github.com/troupe/troupe/internal/tools/mcpclient"
	"github.com/troupe/troupe/store"
	"github.com/troupe/troupe/tool"
)

// account returns what a user's memories, sessions, logins and folders are kept under.
// Whoever runs troupe has the empty account, by whichever way they come. So has the user of a
// test or an evaluation: anyone can write a name in a file, and its bearer has asked for nothing.
func (a *App) account(user tool.User) string {
	if a.options.Replay || a.options.Evaluation {
		return ""
	}
	if userid.IsOperator(user.ID) && a.Pack.Users[user.ID] == nil {
		return ""
	}
	return user.ID
}

// userFolder returns the folder of an account's own files. It is beside the runs' team
// files, so that it is on the volume which a fleet shares.
func (a *App) userFolder(account string) string {
	pack := mcpclient.FolderName(a.Pack.Name)
	return filepath.Join(Workspaces(a.options.DataDir), teamfs.UsersDir, pack, mcpclient.FolderName(account))
}

// ownFolder returns what gives each user a folder of this name in theirs. The operator gets none,
// and so has the one that the pack names.
func (a *App) ownFolder(name string) func(tool.User) string {
	return func(user tool.User) string {
		if account := a.account(user); account != "" {
			return filepath.Join(a.userFolder(account), name)
		}
		return ""
	}
}

// ownPartOf is ownFolder for a team's workspace.
func (a *App) ownPartOf(workspace string) func(tool.User) string {
	return func(user tool.User) string {
		if account := a.account(user); account != "" {
			return ownWorkspace(workspace, account)
		}
		return ""
	}
}

// ownWorkspace returns an account's part of a team's workspace, where people look for what is to be reviewed.
func ownWorkspace(workspace, account string) string {
	return filepath.Join(workspace, teamfs.UsersDir, mcpclient.FolderName(account))
}

// secretKey says where the key of stored logins comes from. A key file on one node of a
// fleet would be unknown to the others, and might be lost with that node, so none is made there.
func (l *Loaded) secretKey(s store.Store) mcpclient.Key {
	remote, ok := s.(interface{ Remote() bool })
	return mcpclient.Key{
		Secret:   l.Pack.Getenv("TROUPE_SECRET_KEY"),
		File:     filepath.Join(l.options.DataDir, "secret.key"),
		MakeFile: !ok || !remote.Remote(),
	}
}
