# How Hazus's classes follow from an inventory's attributes. In each list, the first rule whose `when` holds counts.
# A condition is a list of classes, or a `min` and a `max`, both included. An unknown value meets no condition.
# Areas are in square metres. A building that already has a Hazus class keeps it.
# These suit the United States. Those for occupancy and structure are rough guesses: edit them for your town.

hazus_occupancy:
  - {when: {occupancy: [RES], dwellings: {min: 2}}, then: RES3}
  - {when: {occupancy: [RES], stories: {min: 4}}, then: RES3}
  - {when: {occupancy: [COM]}, then: COM1}
  - {when: {occupancy: [IND]}, then: IND2}
  - {when: {occupancy: [GOV]}, then: GOV1}
  - {when: {occupancy: [EDU]}, then: EDU1}
  - {when: {stories: {min: 4}}, then: RES3}
  - {then: RES1}

hazus_structure:
  - {when: {hazus_occupancy: [RES2]}, then: MH}
  - {when: {structure: [wood], total_area: {min: 465}}, then: W2} # Over 5,000 square feet.
  - {when: {structure: [wood]}, then: W1}
  - {when: {structure: [steel]}, then: S1}
  - {when: {structure: [concrete]}, then: C2}
  - {when: {structure: [masonry], year_built: {min: 1941}, stories: {min: 8}}, then: RM2}
  - {when: {structure: [masonry], year_built: {min: 1941}}, then: RM1}
  - {when: {structure: [masonry]}, then: URM}
  - {when: {material: [brick, stone], year_built: {max: 1940}}, then: URM}
  - {when: {material: [concrete]}, then: C2}
  - {when: {stories: {min: 5}}, then: C2}
  - {when: {hazus_occupancy: [RES1, RES3], total_area: {min: 465}}, then: W2}
  - {when: {hazus_occupancy: [RES1, RES3]}, then: W1}
  - {when: {hazus_occupancy: [COM2, IND1, IND2, IND3, IND4, IND5, IND6, AGR1]}, then: S3}
  - {when: {year_built: {max: 1940}}, then: URM}
  - {then: RM1}

height_class:
  - {when: {hazus_structure: [URM], stories: {min: 2.1}}, then: Mid-Rise}
  - {when: {hazus_structure: [RM1], stories: {min: 3.1}}, then: Mid-Rise}
  - {when: {stories: {min: 7.1}}, then: High-Rise}
  - {when: {stories: {min: 3.1}}, then: Mid-Rise}
  - {then: Low-Rise}

# After Hazus's table of seismic zone and age. With no year, a building counts as old.
design_level:
  - {when: {hazus_structure: [S5, C3, URM], seismic_zone: [2A, 2B, 3, 4], year_built: {min: 1941}}, then: Low-Code}
  - {when: {seismic_zone: [4], year_built: {min: 1976}}, then: High-Code}
  - {when: {seismic_zone: [3, 4], year_built: {min: 1941}}, then: Moderate-Code}
  - {when: {seismic_zone: [3, 4], hazus_structure: [W1]}, then: Moderate-Code}
  - {when: {seismic_zone: [2B], year_built: {min: 1976}}, then: Moderate-Code}
  - {when: {seismic_zone: [2A, 2B], year_built: {min: 1941}}, then: Low-Code}
  - {when: {seismic_zone: [1], year_built: {min: 1976}}, then: Low-Code}
  - {when: {hazus_structure: [W1]}, then: Low-Code}
  - {then: Pre-Code}
