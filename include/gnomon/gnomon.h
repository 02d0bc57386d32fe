#pragma once

#include "gnomon/batch_encoder.h"
#include "gnomon/device.h"
#include "gnomon/embedder.h"
#include "gnomon/error.h"
#include "gnomon/index.h"
#include "gnomon/matrix.h"
#include "gnomon/npy.h"
#include "gnomon/passages.h"
#include "gnomon/reranker.h"
#include "gnomon/text_reader.h"
#include "gnomon/tokenizer.h"
#include "gnomon/version.h"
