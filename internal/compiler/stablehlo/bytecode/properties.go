package bytecode

// propertiesOf returns the attributes of a versioned op, in the order in which bytecode lists them without their
// names: the alphabet's. It leaves out the ops that cannot be run, and those whose attributes do not matter.
func propertiesOf(op string) string {
	switch op {
	case "batch_norm_inference_v1":
		return "epsilon feature_index"
	case "broadcast_in_dim_v1":
		return "broadcast_dimensions"
	case "call_v1":
		return "callee"
	case "cholesky_v1":
		return "lower"
	case "compare_v1":
		return "compare_type comparison_direction"
	case "composite_v1", "composite_v2":
		return "composite_attributes decomposition name version"
	case "concatenate_v1", "get_dimension_size_v1":
		return "dimension"
	case "constant_v1":
		return "value"
	case "convolution_v1", "dynamic_conv_v1":
		return "batch_group_count feature_group_count input_batch_dimension input_feature_dimension " +
			"input_spatial_dimensions kernel_input_feature_dimension kernel_output_feature_dimension " +
			"kernel_spatial_dimensions lhs_dilation output_batch_dimension output_feature_dimension " +
			"output_spatial_dimensions padding precision_config rhs_dilation window_reversal window_strides"
	case "custom_call_v1":
		return "api_version backend_config call_target_name called_computations has_side_effect operand_layouts " +
			"output_operand_aliases result_layouts"
	case "custom_call_v2":
		return "api_version backend_config call_target_name called_computations has_side_effect operand_layouts " +
			"output_operand_aliases result_layouts result_tilings"
	case "dot_general_v1":
		return "lhs_batching_dimensions lhs_contracting_dimensions precision_config rhs_batching_dimensions " +
			"rhs_contracting_dimensions"
	case "dot_general_v2":
		return "accumulation_type allow_imprecise_accumulation lhs_batching_dimensions lhs_component_count " +
			"lhs_contracting_dimensions lhs_precision_type num_primitive_operations precision_config " +
			"rhs_batching_dimensions rhs_component_count rhs_contracting_dimensions rhs_precision_type"
	case "dynamic_broadcast_in_dim_v1":
		return "broadcast_dimensions known_expanding_dimensions known_nonexpanding_dimensions"
	case "dynamic_conv_v2":
		return "batch_group_count feature_group_count input_batch_dimension input_feature_dimension " +
			"input_spatial_dimensions kernel_input_feature_dimension kernel_output_feature_dimension " +
			"kernel_spatial_dimensions lhs_dilation output_batch_dimension output_feature_dimension " +
			"output_spatial_dimensions precision_config rhs_dilation window_reversal window_strides"
	case "dynamic_gather_v1":
		return "collapsed_slice_dims index_vector_dim indices_are_sorted offset_dims start_index_map"
	case "dynamic_gather_v2":
		return "collapsed_slice_dims index_vector_dim indices_are_sorted offset_dims operand_batching_dims " +
			"start_index_map start_indices_batching_dims"
	case "dynamic_iota_v1", "iota_v1":
		return "iota_dimension"
	case "dynamic_slice_v1":
		return "slice_sizes"
	case "fft_v1":
		return "fft_length fft_type"
	case "func_v1":
		return "arg_attrs function_type res_attrs sym_name sym_visibility"
	case "gather_v1":
		return "collapsed_slice_dims index_vector_dim indices_are_sorted offset_dims slice_sizes start_index_map"
	case "gather_v2":
		return "collapsed_slice_dims index_vector_dim indices_are_sorted offset_dims operand_batching_dims " +
			"slice_sizes start_index_map start_indices_batching_dims"
	case "map_v1", "reduce_v1", "reverse_v1":
		return "dimensions"
	case "pad_v1":
		return "edge_padding_high edge_padding_low interior_padding"
	case "reduce_precision_v1":
		return "exponent_bits mantissa_bits"
	case "reduce_window_v1":
		return "base_dilations padding window_dilations window_dimensions window_strides"
	case "scatter_v1":
		return "index_vector_dim indices_are_sorted inserted_window_dims scatter_dims_to_operand_dims " +
			"unique_indices update_window_dims"
	case "scatter_v2":
		return "index_vector_dim indices_are_sorted input_batching_dims inserted_window_dims " +
			"scatter_dims_to_operand_dims scatter_indices_batching_dims unique_indices update_window_dims"
	case "select_and_scatter_v1":
		return "padding window_dimensions window_strides"
	case "slice_v1":
		return "limit_indices start_indices strides"
	case "sort_v1":
		return "dimension is_stable"
	case "transpose_v1":
		return "permutation"
	case "triangular_solve_v1":
		return "left_side lower transpose_a unit_diagonal"
	}
	return ""
}
