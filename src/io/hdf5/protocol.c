#include "io/hdf5/protocol.h"

#include <errno.h>
#include <sys/socket.h>

bool socket_send(int socket, const void *data, size_t bytes) {
    for (size_t done = 0; done < bytes;) {
        const ssize_t put = send(socket, (const char *)data + done, bytes - done, MSG_NOSIGNAL);
        if (put < 0 && errno != EINTR) return false;
        if (put > 0) done += (size_t)put;
    }
    return true;
}

bool socket_receive(int socket, void *data, size_t bytes) {
    for (size_t done = 0; done < bytes;) {
        errno = 0;
        const ssize_t got = recv(socket, (char *)data + done, bytes - done, 0);
        if (got <= 0 && errno != EINTR) return false;
        if (got > 0) done += (size_t)got;
    }
    return true;
}
