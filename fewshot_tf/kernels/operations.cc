// The kernels as TensorFlow operations, through its stable C interface. `operations.py` checks their shapes.

#include <memory>
#include <string>

#include "convolution.h"
#include "first_block.h"
#include "tensorflow/c/kernels.h"
#include "tensorflow/c/ops.h"

namespace {

using Status = std::unique_ptr<TF_Status, decltype(&TF_DeleteStatus)>;
using Shape = std::vector<Size>;
struct Failed {};

// One run of an operation. Its first input is the number of threads.
class Call {
 public:
  explicit Call(TF_OpKernelContext* context) : context(context) {
    for (int number = 0; number < TF_NumInputs(context); ++number) {
      TF_GetInput(context, number, &tensors.emplace_back(), status.get());
    }
  }
  ~Call() {
    if (TF_GetCode(status.get()) != TF_OK) TF_OpKernelContext_Failure(context, status.get());
    for (TF_Tensor* tensor : tensors) TF_DeleteTensor(tensor);
  }

  Size threads() const { return std::max(*input<int32_t>(0), 1); }
  Size dim(int number, int axis) const { return TF_Dim(tensors[number], axis); }

  template <typename Type = float>
  const Type* input(int number) const {
    return static_cast<const Type*>(TF_TensorData(tensors[number]));
  }

  // The next output.
  template <typename Type = float>
  Type* output(const Shape& shape) {
    Size bytes = sizeof(Type);
    for (Size length : shape) bytes *= length;
    const TF_DataType type = TF_ExpectedOutputDataType(context, outputs);
    return static_cast<Type*>(
        kept(TF_AllocateOutput(context, outputs++, type, shape.data(), shape.size(), bytes, status.get())));
  }

  const Scratch scratch = [this](Size size) {
    TF_AllocatorAttributes on_host{TF_ALLOCATOR_ATTRIBUTES_STRUCT_SIZE, 1};
    return static_cast<float*>(kept(TF_AllocateTemp(context, TF_FLOAT, &size, 1, &on_host, status.get())));
  };

 private:
  void* kept(TF_Tensor* tensor) {
    if (TF_GetCode(status.get()) != TF_OK) throw Failed();
    return TF_TensorData(tensors.emplace_back(tensor));
  }

  TF_OpKernelContext* context;
  Status status{TF_NewStatus(), TF_DeleteStatus};
  std::vector<TF_Tensor*> tensors;
  int outputs = 0;
};

template <bool IS_BLOCK>
Convolution convolution_of(const Call& call) {
  return {call.dim(1, 0),
          call.dim(1, 1),
          call.dim(1, 2),
          call.dim(1, 3),
          call.dim(2, 3),
          call.threads(),
          call.input(1),
          call.input(2),
          IS_BLOCK ? call.input(3) : nullptr,
          IS_BLOCK ? call.input(4) : nullptr};
}

template <bool IS_BLOCK>
void convolve(Call& call) {
  const Convolution own = convolution_of<IS_BLOCK>(call);
  Results results{call.output({own.count, own.rows, own.columns, own.filters})};
  if (IS_BLOCK) {
    results.pooled = call.output({own.count, own.rows / 2, own.columns / 2, own.filters});
    results.mean = call.output({own.filters});
    results.variance = call.output({own.filters});
  }
  prefers_six(own) ? Tiled<6>(own, call.scratch).forward(results)
                   : Tiled<4>(own, call.scratch).forward(results);
}

template <bool IS_BLOCK>
void convolve_backward(Call& call) {
  const Convolution own = convolution_of<IS_BLOCK>(call);
  Gradients found{call.input(IS_BLOCK ? 5 : 3), call.output({own.count, own.rows, own.columns, own.depth}),
                  call.output({3, 3, own.depth, own.filters})};
  if (IS_BLOCK) {
    found.given_mean = call.input(6);
    found.given_variance = call.input(7);
    found.outputs = call.input(8);
    found.mean = call.input(9);
    found.scale = call.output({own.depth});
    found.offset = call.output({own.depth});
  }
  prefers_six(own) ? Tiled<6>(own, call.scratch).backward(found)
                   : Tiled<4>(own, call.scratch).backward(found);
}

FirstBlock first_block_of(const Call& call) {
  return {call.dim(1, 0), call.dim(1, 1), call.dim(1, 2), call.threads(), call.input(1)};
}

void first_block(Call& call) {
  const FirstBlock own = first_block_of(call);
  const Shape shape{own.count, own.rows / 2, own.columns / 2, call.dim(2, 3)};
  float* pooled = call.output(shape);
  own.forward(call.input(2), shape[3], pooled, call.output<uint8_t>(shape));
}

void first_block_backward(Call& call) {
  float* by_kernel = call.output({3, 3, FirstBlock::COLOURS, call.dim(2, 3)});
  first_block_of(call).backward(call.input(2), call.input<uint8_t>(3), call.dim(2, 3), by_kernel);
}

void patch_moments(Call& call) {
  float* mean = call.output({1, FirstBlock::TAPS});
  first_block_of(call).moments(mean, call.output({FirstBlock::TAPS, FirstBlock::TAPS}));
}

template <void COMPUTE(Call&)>
void define(const char* name, std::vector<std::string> inputs, std::vector<std::string> outputs) {
  auto typed = [](const std::string& own) { return own + (own == "winners" ? ": uint8" : ": float"); };
  Status status{TF_NewStatus(), TF_DeleteStatus};
  TF_OpDefinitionBuilder* definition = TF_NewOpDefinitionBuilder(name);
  TF_OpDefinitionBuilderAddInput(definition, "threads: int32");
  for (const auto& own : inputs) TF_OpDefinitionBuilderAddInput(definition, typed(own).c_str());
  for (const auto& own : outputs) TF_OpDefinitionBuilderAddOutput(definition, typed(own).c_str());
  TF_OpDefinitionBuilderSetShapeInferenceFunction(definition, TF_ShapeInferenceContextSetUnknownShape);
  TF_RegisterOpDefinition(definition, status.get());
  auto compute = [](void*, TF_OpKernelContext* context) {
    Call call(context);
    try {
      COMPUTE(call);
    } catch (Failed) {  // `call` reports it
    }
  };
  TF_RegisterKernelBuilder(name, TF_NewKernelBuilder(name, "CPU", nullptr, compute, nullptr), status.get());
}

__attribute__((constructor)) void define_all() {
  define<convolve<false>>("FewshotConvolve", {"inputs", "kernel"}, {"outputs"});
  define<convolve_backward<false>>("FewshotConvolveBackward", {"inputs", "kernel", "given"},
                                   {"by_inputs", "by_kernel"});
  define<convolve<true>>("FewshotBlock", {"inputs", "kernel", "scale", "offset"},
                         {"outputs", "pooled", "mean", "variance"});
  define<convolve_backward<true>>(
      "FewshotBlockBackward",
      {"inputs", "kernel", "scale", "offset", "given", "given_mean", "given_variance", "outputs", "mean"},
      {"by_inputs", "by_kernel", "by_scale", "by_offset"});
  define<first_block>("FewshotFirstBlock", {"pictures", "kernel"}, {"pooled", "winners"});
  define<first_block_backward>("FewshotFirstBlockBackward", {"pictures", "given", "winners"}, {"by_kernel"});
  define<patch_moments>("FewshotPatchMoments", {"pictures"}, {"mean", "covariance"});
}

}  // namespace
