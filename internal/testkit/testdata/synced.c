// Preloaded into a server, this notes how much of each file has been synced, in a
// file named synced.INODE in the server's folder. See power.go.
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static int sync_and_note(long call, int fd) {
  struct stat before; // what is written during a sync may not be part of it
  if (fstat(fd, &before) != 0 || syscall(call, fd) != 0) {
    return -1;
  }
  char name[64], size[32];
  snprintf(name, sizeof name, "synced.%llu", (unsigned long long)before.st_ino);
  int length = snprintf(size, sizeof size, "%020lld", (long long)before.st_size);
  int note = open(name, O_WRONLY | O_CREAT, 0600);
  int written = write(note, size, length);
  close(note);
  return written == length ? 0 : -1;
}

int fsync(int fd) { return sync_and_note(SYS_fsync, fd); }

int fdatasync(int fd) { return sync_and_note(SYS_fdatasync, fd); }
