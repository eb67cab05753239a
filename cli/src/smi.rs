//! `nvidia-smi`, as far as build scripts use it. The command is that when it is called by that
//! name.

use std::io::Write;
use std::process::ExitCode;

use rouge_device::stand_ins::machine;
use rouge_host::Machine;

use crate::error::Result;
use crate::text::printable;

pub const NAME: &str = "nvidia-smi";

/// Describes Rouge's devices
#[derive(clap::Parser)]
#[command(name = NAME)]
pub struct Smi {
    /// List the devices, one a line
    #[arg(short = 'L', long)]
    list_gpus: bool,
    /// Print these properties of each device, such as name, compute_cap and memory.total
    #[arg(long, value_delimiter = ',', value_name = "FIELDS")]
    query_gpu: Vec<String>,
    /// Print these properties of each process on a device; there are none
    #[arg(long, value_delimiter = ',', value_name = "FIELDS")]
    query_compute_apps: Vec<String>,
    /// How to print a query
    #[arg(long, value_delimiter = ',', value_parser = ["csv", "noheader", "nounits"])]
    format: Vec<String>,
    /// Only the devices with these indices, UUIDs or PCI addresses
    #[arg(short, long, value_delimiter = ',')]
    id: Vec<String>,
    /// Print the driver's version
    #[arg(long)]
    version: bool,
}

/// The statuses for a wrong argument, and for a device that is not there.
const INVALID: u8 = 2;
const NOT_FOUND: u8 = 6;

/// The families of fields that a CPU has no answer to.
const UNKNOWN: &str =
    "clocks ecc fan inforom mig pci pcie power pstate serial temperature utilization vbios_version";

impl Smi {
    pub fn run(self, out: &mut impl Write) -> Result<ExitCode> {
        let machine = machine()?;
        let is_chosen = |&index: &usize| {
            let (device, number) = (&machine.devices[index], index.to_string());
            self.id.is_empty()
                || [&number, &device.uuid, &device.pci_address()]
                    .iter()
                    .any(|it| self.id.contains(it))
        };
        let chosen = Vec::from_iter((0..machine.devices.len()).filter(is_chosen));
        if chosen.is_empty() {
            writeln!(out, "No devices were found")?;
            return Ok(NOT_FOUND.into());
        }
        if !self.query_gpu.is_empty() {
            return self.query(&machine, &chosen, out);
        }
        if !self.query_compute_apps.is_empty() {
            self.header(self.query_compute_apps.iter().map(|it| printable(it).to_string()), out)?;
            return Ok(ExitCode::SUCCESS);
        }
        if !self.list_gpus {
            let (driver, major, minor) = (
                machine.driver_version,
                machine.cuda_version / 1000,
                machine.cuda_version % 1000 / 10,
            );
            writeln!(
                out,
                "NVIDIA-SMI {driver}    Driver Version: {driver}    CUDA Version: {major}.{minor}"
            )?;
        }
        for index in chosen.into_iter().filter(|_| !self.version) {
            writeln!(out, "GPU {index}: {} (UUID: {})", machine.name, machine.devices[index].uuid)?;
        }
        Ok(ExitCode::SUCCESS)
    }

    fn has(&self, option: &str) -> bool {
        self.format.iter().any(|it| it == option)
    }

    fn header(&self, titles: impl Iterator<Item = String>, out: &mut impl Write) -> Result<()> {
        if !self.has("noheader") {
            writeln!(out, "{}", Vec::from_iter(titles).join(", "))?;
        }
        Ok(())
    }

    fn query(&self, machine: &Machine, chosen: &[usize], out: &mut impl Write) -> Result<ExitCode> {
        let fields = || self.query_gpu.iter().map(|it| it.trim());
        if let Some(field) = fields().find(|it| value(machine, 0, it).is_none()) {
            writeln!(out, "Field \"{}\" is not a valid field to query.", printable(field))?;
            return Ok(INVALID.into());
        }
        let is_size = |field: &str| field.starts_with("memory.");
        self.header(
            fields()
                .map(|it| format!("{}{}", printable(it), if is_size(it) { " [MiB]" } else { "" })),
            out,
        )?;
        for &index in chosen {
            let unit = |field| if is_size(field) && !self.has("nounits") { " MiB" } else { "" };
            let cells = fields().filter_map(|it| Some(value(machine, index, it)? + unit(it)));
            writeln!(out, "{}", Vec::from_iter(cells).join(", "))?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn value(machine: &Machine, index: usize, field: &str) -> Option<String> {
    let (device, mebibytes) = (&machine.devices[index], |bytes: u64| (bytes >> 20).to_string());
    Some(match field {
        "index" => index.to_string(),
        "count" => machine.devices.len().to_string(),
        "name" | "gpu_name" => machine.name.into(),
        "uuid" | "gpu_uuid" => device.uuid.clone(),
        "pci.bus_id" | "gpu_bus_id" => device.pci_address(),
        "driver_version" => machine.driver_version.into(),
        "compute_cap" => format!("{}.{}", machine.capability / 10, machine.capability % 10),
        "compute_mode" => "Default".into(),
        "persistence_mode" | "display_active" | "display_mode" => "Disabled".into(),
        "memory.total" => mebibytes(machine.total_memory),
        "memory.free" => mebibytes(machine.free_memory),
        "memory.used" => mebibytes(machine.total_memory - machine.free_memory),
        "memory.reserved" => mebibytes(0),
        _ if UNKNOWN.split(' ').any(|family| field.split('.').next() == Some(family)) => {
            "[N/A]".into()
        }
        _ => return None,
    })
}
