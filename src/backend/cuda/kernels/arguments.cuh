// What the host hands to kernels. Both sides compile this file, so it includes nothing.
#pragma once

namespace ingot::cuda {

constexpr int kMaxSegments = 4;   // of one linear
constexpr int kMaxOperands = 24;  // inputs and vectors of one expression
constexpr int kMaxAdapters = 4;   // of one run

constexpr int kTileRows = 16;         // of a packed matrix: the height of an mma's left operand
constexpr int kBlockColumns = 64;     // rows are padded to this
constexpr int kLinearThreads = 512;   // a row's norm is summed by this many, whichever kernel does it
constexpr int kPromptTileRows = 128;  // rows of the step that a block of a prompt kernel takes
constexpr int kDrawSlices = 1024;     // of a row of logits

constexpr int ceil_div(int value, int divisor) { return (value + divisor - 1) / divisor; }
constexpr int round_up(int value, int multiple) { return ceil_div(value, multiple) * multiple; }

struct RowData {
  int token;      // or Row::kLastDrawn
  int embedding;  // where its own starts, in floats from the first RowData; 0 if it has none
  int sequence;
  int index;  // in the cache
  int positions[4];
  int visible_end;
  int pages;       // where its run's page addresses start, in addresses from the first RowData: [table][page_count]
  int page_count;  // of each table
  int stretched;   // as its run is
};

// Consecutive rows of one prompt run.
struct QueryTile {
  int first_row, rows;
  int visible_end;  // the furthest of its rows'
};

struct RunData {
  float* states;  // of its sequence
  int first_row, rows;
  bool fresh;  // whether it starts the sequence, so that its states count as zero
  float adapters[kMaxAdapters], adapter_scales[kMaxAdapters];
};

struct DrawData {
  unsigned long long seed;
  int* token;       // in host memory
  int* last_drawn;  // its sequence's, if this is the run's last row
  float temperature, top_p, min_p;
  int top_k;
  int index;  // in the cache
  int output_row;
};

// Packed as tiles.cuh describes.
struct Matrix {
  const unsigned char* tiles;
  const signed char* exponents;
};

struct NormVectors {
  const float* gain;
  const float* bias;
};

struct Operands {
  const float* at[kMaxOperands];
};

struct CopyArguments {
  const void* from;
  void* to;
  int count;  // of 16 bytes
};

struct EmbedArguments {
  const RowData* rows;
  const int* last_drawn;
  Matrix table;
  float* output;
};

struct SelectArguments {
  const int* rows;
  const float* x;
  float* output;
};

// For Compute and Norm.
struct RowArguments {
  const float* x;
  NormVectors norm;
  float* output;
  Operands operands;
};

struct GatherArguments {
  const int* columns;
  float* output;
  Operands operands;
};

struct SlotGroup {
  int expert, slots;
};

// See routing.cuh.
struct Routing {
  const float* route;
  SlotGroup* groups;
  int* slots;      // by position
  int* positions;  // by slot
};

struct GroupArguments {
  Routing routing;
  int slots, groups;
};

struct RouteArguments {
  const float* logits;
  const float* selection_bias;
  const float* gains;
  float* output;
};

struct MixArguments {
  const float* route;
  const float* outputs;  // by slot
  float* output;
  Operands operands;
};

struct RecurrenceArguments {
  const RunData* runs;
  long long state_offset;  // in floats
  const float* inputs[4];
  const float* weights;  // taps or rates
  const float* bias;
  float* output;
  Operands operands;
};

struct DeltaLayerArguments {
  RecurrenceArguments convolution;
  RecurrenceArguments rule;  // with the norm's output and operands
  const float* gain;
  int* arrivals;  // [run][key head]; zero between kernels
};

// See chunks.cuh.
struct ChunkArguments {
  RecurrenceArguments rule;
  void* key_chunks;    // [chunk][key head]
  void* value_chunks;  // [chunk][value head]
};

struct WrittenRecurrenceArguments {
  const RunData* runs;
  long long state_offset;  // in floats
  float* scratch;          // for each run
  float* output;
  Operands operands;  // its inputs and weights, in the order of its arrays
};

struct GeneralAttentionArguments {
  const RowData* rows;
  const float *queries, *keys, *values, *tags;
  const float *bias_table, *key_table, *value_table;
  float* output;
  long long page_offset;  // of this layer, in bytes
};

struct LinearArguments {
  struct Segment {
    Matrix matrix;
    const float* bias;
    float* output;
  };

  const float* x;
  NormVectors norm;
  unsigned short* narrowed;  // x as f16
  float* factors;            // by position: what restores it
  int rows;                  // with a stack, the count of positions
  Routing routing;
  Segment segments[kMaxSegments];
  Operands operands;
};

// Of one pair of a rotation.
struct alignas(16) Turn {
  float frequency, stretched_frequency;
  int axis;
};

struct HeadVectors {
  NormVectors norm;
  const Turn* turns;
};

struct RopeArguments {
  const RowData* rows;
  const float* x;
  HeadVectors vectors;
  float* output;
};

struct AttentionArguments {
  const RowData* rows;
  const float* queries;
  const float* keys;
  const float* values;
  float* output;
  long long page_offset;    // of this layer, in bytes
  long long recent_offset;  // likewise, of its recent tier
  HeadVectors query, key;
  const float* sink_logits;
  const QueryTile* tiles;
  void* prepared_queries;  // [row][head][padded key width]
  float* partials;         // [row][head][split][value width + 2]
  int* arrivals;           // [row][block of heads]; zero between kernels
};

struct SliceSummary {
  float top;    // NaN if the slice cannot be drawn from
  float mass;   // of its tokens, where `top` weighs 1
  float score;  // of `token`, the best with no filter
  int token;
};

struct DrawArguments {
  const DrawData* draws;
  const float* logits;
  SliceSummary* summaries;  // [draw][kDrawSlices]
};

}  // namespace ingot::cuda
