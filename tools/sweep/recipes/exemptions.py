"""The ops that are not timed, and why."""

from recipe import exempt

exempt(
    "its cost does not grow with a tensor",
    """AnonymousHashTable AnonymousMutableDenseHashTable AnonymousMutableHashTable AnonymousMutableHashTableOfTensors
    Assert AssignVariableOp Bitcast BroadcastArgs BroadcastGradientArgs ConcatOffset Const ControlTrigger Copy
    CopyHost DataFormatDimMap DataFormatVecPermute DebugGradientIdentity DebugIdentity DebugIdentityV2
    DebugIdentityV3 DestroyResourceOp DeviceIndex DisableCopyOnRead EmptyTensorList EnsureShape ExpandDims
    ExtractJpegShape FakeParam GuaranteeConst HashTableV2 HostConst Identity IdentityN LookupTableSizeV2 Merge
    MutableDenseHashTableV2 MutableHashTableOfTensorsV2 MutableHashTableV2 NoOp OptionalFromValue OptionalGetValue
    OptionalHasValue OptionalNone Placeholder PlaceholderV2 PlaceholderWithDefault PreventGradient Print PrintV2
    Rank ReadVariableOp Reshape ResourceCountUpTo RngReadAndSkip RngSkip Shape ShapeN ShardedFilename
    ShardedFilespec Size Squeeze Stack StackClose StackCloseV2 StackPop StackPopV2 StackPush StackPushV2 StackV2
    StatelessRandomGetAlg StatelessRandomGetKeyCounter StatelessRandomGetKeyCounterAlg StopGradient Switch
    TensorListConcatLists TensorListElementShape TensorListGetItem TensorListLength TensorListPopBack
    TensorListPushBack TensorListPushBackBatch TensorListReserve TensorListResize TensorListSetItem Timestamp
    ToBool VarHandleOp VarIsInitializedOp VariableShape""",
)
exempt(
    "it calls a function, whose ops are timed",
    """BatchFunction Case If PartitionedCall StatefulPartitionedCall StatelessCase StatelessIf StatelessWhile While
    XlaCallModule""",
)
exempt(
    "it waits for the operating system",
    """InitializeTableFromTextFileV2 MatchingFiles MergeV2Checkpoints NonDeterministicInts ReadFile Restore
    RestoreSlice RestoreV2 Save SaveSlices SaveV2 WriteFile""",
)
exempt(
    "TensorFlow has withdrawn it, or has no kernel that computes it on a CPU",
    """AdjustContrast BatchCholesky BatchCholeskyGrad BatchFFT BatchFFT2D BatchFFT3D BatchIFFT BatchIFFT2D
    BatchIFFT3D BatchMatrixBandPart BatchMatrixDeterminant BatchMatrixDiag BatchMatrixDiagPart BatchMatrixInverse
    BatchMatrixSetDiag BatchMatrixSolve BatchMatrixSolveLs BatchMatrixTriangularSolve
    BatchNormWithGlobalNormalization BatchNormWithGlobalNormalizationGrad BatchSelfAdjointEig
    BatchSelfAdjointEigV2 BatchSvd CudnnRNN CudnnRNNCanonicalToParams CudnnRNNCanonicalToParamsV2
    CudnnRNNParamsSize CudnnRNNParamsToCanonical CudnnRNNParamsToCanonicalV2 CudnnRNNV2 CudnnRNNV3
    MatrixExponential ParallelConcat QuantizeAndDequantize RandomPoisson SelfAdjointEig StatefulStandardNormal
    TileGrad TopK""",
)
exempt(
    "it needs a handle that the sweep cannot make",
    """InitializeTableV2 RaggedTensorFromVariant RaggedTensorToVariant RaggedTensorToVariantGradient TensorArray
    TensorArrayClose TensorArrayCloseV2 TensorArrayCloseV3 TensorArrayConcat TensorArrayConcatV2
    TensorArrayConcatV3 TensorArrayGather TensorArrayGatherV2 TensorArrayGatherV3 TensorArrayGrad
    TensorArrayGradV2 TensorArrayGradV3 TensorArrayGradWithShape TensorArrayPack TensorArrayRead TensorArrayReadV2
    TensorArrayReadV3 TensorArrayScatter TensorArrayScatterV2 TensorArrayScatterV3 TensorArraySize
    TensorArraySizeV2 TensorArraySizeV3 TensorArraySplit TensorArraySplitV2 TensorArraySplitV3 TensorArrayUnpack
    TensorArrayV2 TensorArrayV3 TensorArrayWrite TensorArrayWriteV2 TensorArrayWriteV3""",
)
