package backup

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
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
	before, err := io.ReadAll(file)
	if err != nil {
		return err
	}
	// Only the last line counts, so that a write that was cut short is made again.
	end := fmt.Appendf(nil, "# End of backup %s\n", backup.ID())
	if bytes.Contains(before, append([]byte("\n"), end...)) {
		return nil
	}
	start := fmt.Appendf(nil, "# Backup %s of %s\n", backup.ID(), backup.CRD)
	if len(before) > 0 && !bytes.HasSuffix(before, []byte("\n")) {
		start = append([]byte("\n"), start...)
	}
	text, err := backup.YAML()
	if err != nil {
		return err
	}
	written, err := file.Write(slices.Concat(start, text, end))
	if err != nil {
		// Half an object would spoil the earlier backups, so take it back unless someone else wrote too.
		if now, statErr := file.Stat(); statErr == nil && now.Size() == int64(len(before)+written) {
			err = errors.Join(err, file.Truncate(int64(len(before))))
		}
	}
	return err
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
