// What other calls share with those of the tape.
#ifndef FUZZ_API_CALL_TAPE_H
#define FUZZ_API_CALL_TAPE_H

#include "objects.h"

const reel_tape_config *a_tape_config(void);

// What a callback returns, after it has perhaps run further lines.
reel_tensor an_answer(reel_tensor right);
reel_status a_verdict(void);

#endif
