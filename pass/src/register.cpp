// Places the two passes of lib.rs in LLVM's pipelines.
#include <llvm/IR/Module.h>
#include <llvm/Passes/PassBuilder.h>

using namespace llvm;

// Each returns an error message, or null.
extern "C" const char *ravelin_keep_calls_apart(LLVMModuleRef);
extern "C" const char *ravelin_instrument(LLVMModuleRef);

namespace {
template <const char *(*Body)(LLVMModuleRef)> struct Ravelin : PassInfoMixin<Ravelin<Body>> {
    PreservedAnalyses run(Module &module, ModuleAnalysisManager &) {
        if (const char *error = Body(wrap(&module)))
            module.getContext().emitError(error);
        return PreservedAnalyses::none();
    }
    static bool isRequired() { return true; }
    static void add(ModulePassManager &passes, OptimizationLevel) { passes.addPass(Ravelin()); }
};
} // namespace

extern "C" void ravelin_register(PassBuilder &builder) {
    builder.registerPipelineStartEPCallback(Ravelin<ravelin_keep_calls_apart>::add);
    builder.registerFullLinkTimeOptimizationLastEPCallback(Ravelin<ravelin_instrument>::add);
}
