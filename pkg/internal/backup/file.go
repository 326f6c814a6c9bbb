package backup

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"time"
)

type fileStore struct {
	mu   sync.Mutex
	path string
}

// NewFile returns a store that appends to a file, which only its owner may read. The first backup
// creates the file.
func NewFile(path string) Store { return &fileStore{path: path} }

func (s *fileStore) Save(_ context.Context, backup *Backup) (string, error) {
	if backup.Err != nil || backup.Objects == 0 {
		return "", backup.Err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	file, err := os.OpenFile(s.path, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return "", err
	}
	// Also if the backup was there: the run that wrote it may have ended before it synced.
	if err = appendOnce(file, backup); err == nil {
		err = errors.Join(file.Sync(), syncFolder(filepath.Dir(s.path)))
	}
	if err = errors.Join(err, file.Close()); err != nil {
		return "", err
	}
	return s.path, nil
}

func appendOnce(file *os.File, backup *Backup) error {
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file", file.Name())
	}
	if info.Mode().Perm()&0o077 != 0 {
		if err := file.Chmod(0o600); err != nil {
			return err
		}
	}
	// Only the last line counts, so that a write that was cut short is made again.
	isSaved, endsInLine, err := hasLine(file, lastLine(backup.ID())+"\n")
	if err != nil || isSaved {
		return err
	}
	out := bufio.NewWriter(file) // it keeps its first error for Flush
	if !endsInLine {
		_, _ = fmt.Fprintln(out)
	}
	_, _ = fmt.Fprintf(out, "# Backup %s of %s\n", backup.ID(), backup.CRD)
	_, err = backup.WriteTo(out)
	_, _ = fmt.Fprintln(out, lastLine(backup.ID()))
	if err = cmp.Or(err, out.Flush()); err != nil {
		// Half an object would spoil the earlier backups.
		err = errors.Join(err, file.Truncate(info.Size()))
	}
	return err
}

func hasLine(file io.Reader, wanted string) (found, endsInLine bool, err error) {
	for reader := bufio.NewReader(file); ; {
		line, err := reader.ReadString('\n')
		switch {
		case line == wanted:
			return true, true, nil
		case errors.Is(err, io.EOF):
			return false, line == "", nil
		case err != nil:
			return false, false, err
		}
	}
}

// Try leaves no file behind.
func (s *fileStore) Try(_ context.Context, backup *Backup) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	file, err := os.OpenFile(s.path, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err == nil {
		return errors.Join(backup.Err, file.Close(), os.Remove(s.path))
	}
	if errors.Is(err, os.ErrExist) {
		if file, err = os.OpenFile(s.path, os.O_RDWR, 0); err == nil {
			err = file.Close()
		}
	}
	return errors.Join(backup.Err, err)
}

// DefaultFile is the name of a new backup file in the working folder.
func DefaultFile(now time.Time) string {
	name := "crd-manager-backup-" + now.UTC().Format("20060102-150405") + ".yaml"
	if path, err := filepath.Abs(name); err == nil {
		return path
	}
	return name
}

// syncFolder makes the name of a new file durable.
func syncFolder(path string) error {
	if runtime.GOOS == "windows" {
		return nil // cannot sync a folder
	}
	folder, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}
