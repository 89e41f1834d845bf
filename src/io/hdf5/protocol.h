// What the library and its helper program say to each other over a socket. Both come from one
// build, so structs go as they are. The helper first replies unasked, with END or FAILURE, to say
// whether it could open the file.
#ifndef IO_HDF5_PROTOCOL_H
#define IO_HDF5_PROTOCOL_H

#include "io/item.h"

// The helper's descriptors. Its standard error is the file too, so whatever it prints goes nowhere.
enum { HELPER_SOCKET = 0, HELPER_FILE = 1 };

typedef reel_status (*ItemVisitor)(const char *name, const Item *item, void *user);

// With no rows it asks for the listing. Otherwise the item's name follows.
typedef struct {
    Item item;
    int64_t first, rows;
    uint64_t name_bytes, verify;
} Request;

typedef enum {
    REPLY_ITEM = 1, // an Item and `bytes` of its name follow
    REPLY_END,      // of the listing
    REPLY_DATA,     // `bytes` of the rows follow, and more replies until they are complete
    REPLY_FAILURE   // `bytes` of a message follow
} ReplyType;

enum { MAX_MESSAGE_BYTES = 512 };

typedef struct {
    uint32_t type, status;
    uint64_t bytes;
} Reply;

// False if the other end has gone, with errno zero or EPIPE; or on another error. Neither raises a
// signal or a failure.
bool socket_send(int socket, const void *data, size_t bytes);
bool socket_receive(int socket, void *data, size_t bytes);

#endif
